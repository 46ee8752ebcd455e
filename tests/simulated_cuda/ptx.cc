// Interprets inline PTX. The layouts follow NVIDIA's "Parallel Thread Execution ISA", and not
// hone's plain spellings, so that each checks the other.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>

#include "tests/simulated_cuda/threads.h"

namespace simulated {
namespace {

constexpr size_t kMostOperands = 14;
constexpr uint32_t kTf32Mask = 0xffffe000;

float AsFloat(uint32_t bits) { return std::bit_cast<float>(bits); }

template <typename T>
void Set(const Operand& operand, T value) {
  std::memcpy(operand.result, &value, sizeof value);
}

float FromHalf(uint16_t bits) {
  const uint32_t moved = (bits & 0x7fffU) << 13;
  const float size = moved >= 0x0f800000 ? AsFloat(moved | 0x7f800000) : AsFloat(moved) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -size : size;
}

uint16_t ToHalf(float value) {
  if (std::isnan(value)) return 0x7fff;
  const float size = std::min(std::abs(value), 65536.0F);
  const int exponent = std::max(std::ilogb(size), -14);
  const auto units = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) + (exponent + 14) * 1024 + units;
}

void RoundToTf32(const Operand* operands) {
  const uint32_t bits = operands[1].bits;
  Set(operands[0], (std::isnan(AsFloat(bits)) ? 0x7fffffff : bits + 0x1000) & kTf32Mask);
}

char* SharedRow(const Operand& address) {
  if (address.bits % 16 != 0) Fault(kMisalignedAddress);
  if (address.bits + 16 > CurrentLaunch().shared_bytes) Fault(kIllegalAddress);
  return SharedMemory() + address.bits;
}

// It may land at any time up to the wait, so until then neither old nor new bytes are there.
void CopyAsync(const Operand* operands) {
  const auto [from, size, real] = std::array{operands[1].bits, operands[2].bits, operands[3].bits};
  if (size != 16 || real > size) Fault(kIllegalInstruction);
  if (from % 16 != 0) Fault(kMisalignedAddress);
  Copy copy = {SharedRow(operands[0]), {}};
  std::copy_n(std::bit_cast<const char*>(from), real, copy.bytes.data());
  std::memset(copy.to, 0xff, size);
  PendingCopies().back().push_back(copy);
}

void WaitGroup(const Operand* operands) {
  for (auto& groups = PendingCopies(); groups.size() - 1 > operands[0].bits; groups.pop_front()) {
    for (const Copy& copy : groups.front()) std::ranges::copy(copy.bytes, copy.to);
  }
}

// Lanes 8m to 8m + 7 name the rows of matrix m, and each four lanes in turn share a row.
void LoadMatrices(const Lanes& lanes) {
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    for (size_t matrix = 0; matrix < 4; ++matrix) {
      const char* row = SharedRow(lanes[8 * matrix + lane / 4][4]);
      std::memcpy(lanes[lane][matrix].result, row + 4 * (lane % 4), 4);
    }
  }
}

// m16n8, with the operands D, A, B and C.
template <int kDepth, bool kHalf>
void Mma(const Lanes& lanes) {
  constexpr int kPacked = kHalf ? 2 : 1;
  constexpr int kA = 4, kB = kA + kDepth / 2 / kPacked, kC = kB + kDepth / 4 / kPacked;
  double a[16][kDepth], b[kDepth][8];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const auto element = [&](int fragment, int i) {
      const uint32_t bits = lanes[lane][fragment + i / kPacked].bits;
      return kHalf ? FromHalf(bits >> i % 2 * 16) : AsFloat(bits & kTf32Mask);
    };
    const unsigned group = lane >> 2, member = lane % 4;
    for (int i = 0; i < kDepth / 2; ++i) {
      const unsigned row = group + ((kHalf ? i % 4 >= 2 : i % 2 == 1) ? 8 : 0);
      const unsigned column = kHalf ? member * 2 + (i & 1) + (i >= 4 ? 8 : 0) : member + i / 2 * 4;
      a[row][column] = element(kA, i);
    }
    for (int i = 0; i < kDepth / 4; ++i)
      b[kHalf ? member * 2 + (i & 1) + (i >= 2 ? 8 : 0) : member + i * 4][group] = element(kB, i);
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const unsigned row = (lane >> 2) + (i >= 2 ? 8 : 0), column = lane % 4 * 2 + (i & 1);
      double sum = AsFloat(lanes[lane][kC + i].bits);
      for (int k = 0; k < kDepth; ++k) sum += a[row][k] * b[k][column];
      // PTX leaves the rounding open, so this takes the worse kind: toward zero.
      const auto nearest = static_cast<float>(sum);
      Set(lanes[lane][i],
          std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F) : nearest);
    }
  }
}

int UnsignedByte(uint64_t word, int index) { return static_cast<uint8_t>(word >> 8 * index); }
int SignedByte(uint64_t word, int index) { return (UnsignedByte(word, index) ^ 128) - 128; }

void Dp4a(const Operand* operands) {
  auto sum = static_cast<uint32_t>(operands[3].bits);
  for (int i = 0; i < 4; ++i)
    sum += UnsignedByte(operands[1].bits, i) * SignedByte(operands[2].bits, i);
  Set(operands[0], sum);
}

// m8n8k16 or m16n8k32 of u8 and s8, with the operands D, A, B and C.
template <int kRows>
void IntegerMma(const Lanes& lanes) {
  constexpr int kDepth = 2 * kRows, kSums = kRows / 4, kElements = kRows * kDepth / kWarpSize;
  constexpr int kA = kSums, kB = kA + kElements / 4, kC = kB + kDepth / 16;
  int a[kRows][kDepth], b[kDepth][8];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const unsigned group = lane >> 2, member = lane % 4;
    for (int i = 0; i < kElements; ++i) {
      a[group + (i % 8 >= 4 ? 8 : 0)][member * 4 + (i & 3) + (i >= 8 ? 16 : 0)] =
          UnsignedByte(lanes[lane][kA + i / 4].bits, i % 4);
    }
    for (int i = 0; i < kDepth / 4; ++i)
      b[member * 4 + (i & 3) + (i >= 4 ? 16 : 0)][group] =
          SignedByte(lanes[lane][kB + i / 4].bits, i % 4);
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < kSums; ++i) {
      auto sum = static_cast<uint32_t>(lanes[lane][kC + i].bits);
      for (int k = 0; k < kDepth; ++k)
        sum += a[(lane >> 2) + (i >= 2 ? 8 : 0)][k] * b[k][lane % 4 * 2 + (i & 1)];
      Set(lanes[lane][i], sum);
    }
  }
}

template <void (*kInstruction)(const Lanes&)>
void InWarp(const Operand* operands) {
  RunInWarp(kInstruction, operands);
}

struct Instruction {
  std::string_view name;
  int architecture;
  size_t operands;
  void (*run)(const Operand*);
};

constexpr Instruction kInstructions[] = {
    {"cvt.f32.f16", 75, 2, [](const Operand* o) { Set(o[0], FromHalf(o[1].bits)); }},
    {"cvt.rn.f16.f32", 75, 2, [](const Operand* o) { Set(o[0], ToHalf(AsFloat(o[1].bits))); }},
    {"cvt.rna.tf32.f32", 80, 2, RoundToTf32},
    {"cp.async.cg.shared.global", 80, 4, CopyAsync},
    {"cp.async.commit_group", 80, 0, [](const Operand*) { PendingCopies().emplace_back(); }},
    {"cp.async.wait_group", 80, 1, WaitGroup},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", 75, 5, InWarp<LoadMatrices>},
    {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", 75, 11, InWarp<Mma<8, true>>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 80, 14, InWarp<Mma<16, true>>},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 80, 14, InWarp<Mma<8, false>>},
    {"dp4a.u32.s32", 75, 4, Dp4a},
    {"mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32", 75, 6, InWarp<IntegerMma<8>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", 80, 14, InWarp<IntegerMma<16>>},
};

struct Statement {
  struct Number {
    unsigned value;
    bool is_operand;  // As in "%3".
  };
  const Instruction* instruction;
  std::vector<Number> numbers;
};

Statement Parse(const char* text) {
  const std::string_view name(text, std::strcspn(text, " ;"));
  Statement statement = {std::ranges::find(kInstructions, name, &Instruction::name), {}};
  for (const char* next = text + name.size(); (next = std::strpbrk(next, "0123456789"));) {
    char* end = nullptr;
    statement.numbers.push_back(
        {static_cast<unsigned>(std::strtoul(next, &end, 10)), next[-1] == '%'});
    next = end;
  }
  if (statement.instruction == std::end(kInstructions) ||
      statement.instruction->operands != statement.numbers.size())
    Fault(kIllegalInstruction);
  return statement;
}

}  // namespace

void Interpret(const char* text, const Operand* operands) {
  static std::map<std::string, Statement, std::less<>> known;
  auto found = known.find(std::string_view(text));
  if (found == known.end()) found = known.emplace(text, Parse(text)).first;
  const auto& [instruction, numbers] = found->second;
  if (instruction->architecture > CurrentLaunch().architecture) Fault(kIllegalInstruction);
  std::array<Operand, kMostOperands> in_order;
  std::ranges::transform(numbers, in_order.begin(), [&](Statement::Number number) {
    return number.is_operand ? operands[number.value] : Operand{number.value, nullptr};
  });
  instruction->run(in_order.data());
}

}  // namespace simulated
