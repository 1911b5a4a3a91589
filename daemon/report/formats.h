/* The report formats. Each has a file of its own, and a row in daemon/cli/outputs.c. */
#pragma once

#include "daemon/report/result.h"

result_writer json_report_write, junit_report_write, sarif_report_write, html_report_write;
