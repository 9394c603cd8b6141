#include "tests/benchmarks/allocations.h"

#include <cstdlib>
#include <new>

namespace {

thread_local int64_t calls = 0;

}  // namespace

int64_t tally::test::operator_new_calls() { return calls; }

void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++calls;
  return std::malloc(bytes);
}

void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
