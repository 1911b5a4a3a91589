// A lost update that ends in an exception which nobody catches.
#include <atomic>
#include <stdexcept>
#include <thread>

namespace ledger
{

std::atomic<int> balance;

void deposit()
{
    balance = balance + 1;
}

[[gnu::noinline]] void audit(int expected)
{
    if (balance != expected)
        throw std::logic_error("the books do not balance");
}

} // namespace ledger

int main() // NOLINT(bugprone-exception-escape): that is the failure
{
    std::thread first(ledger::deposit), second(ledger::deposit);
    first.join();
    second.join();
    ledger::audit(2);
}
