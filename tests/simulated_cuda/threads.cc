#include "tests/simulated_cuda/threads.h"

#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <memory>
#include <span>

#include "tests/simulated_cuda/memory.h"

namespace simulated {
namespace {

constexpr size_t kStackBytes = size_t{256} << 10;

enum class State { kReady, kInWarp, kAtBarrier, kDone };

struct Thread {
  ucontext_t context;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  State state;
  void (*instruction)(const Lanes&);
  const Operand* operands;
  std::deque<std::vector<Copy>> copies;
};

const Launch* launch;
char* shared;
unsigned block;
std::vector<Thread> threads;
Thread* current;
ucontext_t scheduler;
ucontext_t launcher;
volatile Result outcome;

void Yield(State state) {
  current->state = state;
  swapcontext(&current->context, &scheduler);
}

void ThreadMain() {
  launch->entry->run(launch->arguments.data());
  Yield(State::kDone);
}

// Up to its next barrier, before any other warp moves: the order in which a missing one shows.
void RunWarp(std::span<Thread> warp) {
  while (true) {
    for (Thread& thread : warp) {
      current = &thread;
      if (thread.state == State::kReady) swapcontext(&scheduler, &thread.context);
    }
    if (std::ranges::count(warp, State::kInWarp, &Thread::state) == 0) return;
    Lanes lanes;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (lane >= warp.size() || warp[lane].state != State::kInWarp ||
          warp[lane].instruction != warp[0].instruction)
        Fault(kIllegalInstruction);
      lanes[lane] = warp[lane].operands;
      warp[lane].state = State::kReady;
    }
    warp[0].instruction(lanes);
  }
}

void RunBlock() {
  const std::span all(threads.data(), launch->threads);
  std::memset(shared, 0xff, launch->shared_bytes);
  for (Thread& thread : all) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.get(), 0, kStackBytes};
    makecontext(&thread.context, ThreadMain, 0);
    thread.copies.assign(1, {});
  }
  const size_t warps = (all.size() + kWarpSize - 1) / kWarpSize;
  for (size_t done = 0; done < all.size();) {
    for (Thread& thread : all) thread.state = State::kReady;
    for (size_t turn = 0; turn < warps; ++turn) {
      const size_t first = (block % 2 == 0 ? turn : warps - 1 - turn) * kWarpSize;
      RunWarp(all.subspan(first, std::min<size_t>(kWarpSize, all.size() - first)));
    }
    done = std::ranges::count(all, State::kDone, &Thread::state);
    if (done > 0 && done < all.size()) Fault(kIllegalInstruction);
  }
}

// Odd blocks go first, and backwards, because a GPU promises no order.
void RunBlocks() {
  const unsigned odd = launch->blocks / 2;
  for (unsigned turn = 0; turn < launch->blocks; ++turn) {
    block = turn < odd ? 2 * (odd - turn) - 1 : 2 * (turn - odd);
    RunBlock();
  }
}

}  // namespace

Result Run(const Launch& what) {
  const Allocation memory(what.shared_bytes, 16);
  memory.SetOpen(true);
  shared = memory.data();
  launch = &what;
  if (threads.size() < what.threads) threads.resize(what.threads);

  // The check of alignment traps, which is SIGILL or SIGTRAP.
  constexpr std::array kSignals = {SIGSEGV, SIGILL, SIGTRAP};
  std::array<struct sigaction, kSignals.size()> actions = {};
  for (struct sigaction& action : actions)
    action.sa_handler = [](int sent) {
      Fault(sent == SIGSEGV ? kIllegalAddress : kMisalignedAddress);
    };
  const auto exchange = [&] {
    for (size_t index = 0; index < kSignals.size(); ++index) {
      const struct sigaction next = actions[index];
      sigaction(kSignals[index], &next, &actions[index]);
    }
  };
  exchange();
  outcome = kSuccess;
  getcontext(&launcher);
  if (outcome == kSuccess) RunBlocks();
  exchange();
  launch = nullptr;
  return outcome;
}

void Fault(Result result) {
  outcome = result;
  setcontext(&launcher);
  std::abort();
}

void RunInWarp(void (*instruction)(const Lanes&), const Operand* operands) {
  current->instruction = instruction;
  current->operands = operands;
  Yield(State::kInWarp);
}

void Barrier() { Yield(State::kAtBarrier); }
const Launch& CurrentLaunch() { return *launch; }
std::deque<std::vector<Copy>>& PendingCopies() { return current->copies; }
unsigned BlockIndex() { return block; }
unsigned ThreadIndex() { return current - threads.data(); }
char* SharedMemory() { return shared; }

}  // namespace simulated
