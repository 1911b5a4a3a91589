#include "daemon/profile/write_up.h"
#include "schedules/json_field.h"

static json_t *seconds(uint64_t ns)
{
    return json_real((double)ns / 1e9);
}

static json_t *place_to_json(const struct frame *frame, site_id site)
{
    json_t *json = json_object();
    json_put(json, "function", json_text(frame->function));
    if (frame->line) {
        json_put(json, "file", json_text(frame->file));
        json_put(json, "line", json_count(frame->line));
    }
    json_put(json, "module", json_text(frame->module));
    if (profile_is_in_module(site))
        json_put(json, "offset", json_hex(site_offset(site)));
    return json;
}

static json_t *site_to_json(struct atlas *atlas, site_id site)
{
    return site ? place_to_json(atlas_spot(atlas, site)->frames.items, site) : json_null();
}

static json_t *rows_to_json(const struct write_up *write_up, const hotspot_list *rows)
{
    static const char *const heats[] = { "cold", "warm", "hot" };
    const struct hotspots *found = &write_up->hotspots;
    bool is_function = rows == &found->functions;
    json_t *list = json_array();
    VEC_EACH(row, rows) {
        json_t *json = place_to_json(row->frame, row->site);
        json_put(json, "heat", json_string(heats[row->heat]));
        json_put(json, "share", json_real((double)row->self / (double)(found->weight ?: 1)));
        if (write_up->is_counted) {
            json_put(json, "instructions", json_count(row->self));
            json_put(json, is_function ? "calls" : "count", json_count(row->count));
        } else {
            json_put(json, "samples", json_count(row->samples));
            json_put(json, "seconds", seconds(row->self));
            json_put(json, "total_seconds", is_function ? seconds(row->total) : json_null());
            json_put(json, "blocked_seconds",
                     row->blocked_ns ? seconds(row->blocked_ns) : json_null());
        }
        json_push(list, json);
    }
    return list;
}

static json_t *waits_to_json(const hotspot_list *rows)
{
    json_t *list = json_array();
    VEC_EACH(row, rows) {
        json_t *json = place_to_json(row->frame, row->site);
        json_put(json, "waits_in", json_text(row->callee));
        json_put(json, "blocked_seconds", seconds(row->blocked_ns));
        json_push(list, json);
    }
    return list;
}

static json_t *tallies_to_json(const struct write_up *write_up, enum profile_tally_kind kind)
{
    json_t *list = json_array();
    VEC_EACH(tally, &write_up->profile.tallies[kind].list) {
        if (!tally->count)
            continue;
        json_t *from = site_to_json(write_up->atlas, tally->from), *json = from;
        if (kind == PROFILE_BLOCK) {
            json_put(json, "bytes", json_count(tally->to - tally->from));
        } else {
            json_put(json = json_object(), "from", from);
            json_put(json, "to", site_to_json(write_up->atlas, tally->to));
        }
        json_put(json, "count", json_count(tally->count));
        json_push(list, json);
    }
    return list;
}

json_t *write_up_to_json(const struct write_up *write_up)
{
    const struct runner_outcome *run = &write_up->outcome;
    json_t *notes = json_array();
    VEC_EACH(note, &write_up->notes)
        json_push(notes, json_text(*note));
    json_t *json = json_pack(
        "{ss si so so so si sf sb so}", "mode", write_up->is_counted ? "counts" : "samples",
        "exit_status", runner_exit_code(run), "seconds", seconds(run->wall_ns), "user_seconds",
        seconds(run->user_ns), "system_seconds", seconds(run->system_ns), "threads",
        (int)run->threads, "overhead", write_up->overhead, "overhead_measured",
        write_up->plain_runs > 0, "notes", notes);
    if (write_up->is_counted) {
        json_put(json, "instructions", json_count(write_up->hotspots.weight));
    } else {
        json_put(json, "sampler", json_string(write_up->sampling.sampler));
        json_put(json, "rate", json_count(write_up->sampling.rate_hz));
        json_put(json, "samples", json_count(write_up->profile.total.samples));
        json_put(json, "lost", json_count(write_up->sampling.lost));
    }
    json_put(json, "functions", rows_to_json(write_up, &write_up->hotspots.functions));
    json_put(json, "lines", rows_to_json(write_up, &write_up->hotspots.lines));
    if (write_up->is_counted) {
        json_put(json, "blocks", tallies_to_json(write_up, PROFILE_BLOCK));
        json_put(json, "edges", tallies_to_json(write_up, PROFILE_EDGE));
        json_put(json, "calls", tallies_to_json(write_up, PROFILE_CALL));
    } else {
        json_put(json, "waits", waits_to_json(&write_up->hotspots.waits));
    }
    return json;
}
