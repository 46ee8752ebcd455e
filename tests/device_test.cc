// Probing machines that are described by folders, naming targets, and cooling down.
#include "compiler/target/host.h"
#include "compiler/wire/wire.h"
#include "tests/support/support.h"
#include "worker/thermostat.h"

namespace hone {
namespace {

class ProbeTest : public WithFolder {
 protected:
  void Set(int cpu, const std::string& file, const std::string& text) {
    Write(fmt::format("sys/devices/system/cpu/cpu{}/{}", cpu, file), text + "\n");
  }

  Host Probe(const std::string& cores, uint64_t allowed) {
    hone_machine machine = {};
    machine.cpus[0] = allowed;
    EXPECT_EQ(hone_probe(In("").c_str(), cores.c_str(), &machine), nullptr);
    return Must(DescribeMachine(machine));
  }
};

TEST_F(ProbeTest, BigAndLittleCoresAreSeparateClasses) {
  Write("sys/devices/system/cpu/online", "0-5\n");
  Write("proc/device-tree/compatible", std::string("radxa,rock-5b\0rockchip,rk3588\0", 30));
  for (int cpu = 0; cpu < 6; ++cpu) {
    const bool big = cpu >= 4;
    Set(cpu, "regs/identification/midr_el1", big ? "0x00000000414fd0b0" : "0x00000000412fd050");
    Set(cpu, "cpu_capacity", big ? std::to_string(1019 + cpu) : "400");
    for (const auto& [index, size] :
         std::map<int, std::string>{{0, "64K"}, {1, big ? "512K" : "128K"}}) {
      Set(cpu, fmt::format("cache/index{}/type", index), "Unified");
      Set(cpu, fmt::format("cache/index{}/level", index), std::to_string(index + 1));
      Set(cpu, fmt::format("cache/index{}/size", index), size);
    }
  }
  const Host big = Probe("", 0x3f);
  EXPECT_THAT(big.target.key(), HasSubstr("rk3588 Cortex-A55+Cortex-A76:Cortex-A76/"));
  EXPECT_EQ(big.threads, 2);
  EXPECT_EQ(big.target.caches.level2, 512 << 10);
  const Host little = Probe("little", 0x3f);
  EXPECT_EQ(little.target.core_kind, "Cortex-A55");
  EXPECT_EQ(little.threads, 4);
  EXPECT_EQ(little.target.caches.last_level, 128 << 10);
  EXPECT_EQ(Probe("", 0x03).target.key(), little.target.key());
  EXPECT_EQ(Probe("3-4", 0x3f).target.core_kind, "Cortex-A55+Cortex-A76");
}

TEST_F(ProbeTest, A32BitKernelNamesItsCoresInCpuinfo) {
  Write("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd08\n");
  const Host host = Probe("", 1);
  EXPECT_EQ(host.target.chip, "Cortex-A72");
  EXPECT_EQ(host.target.core_kind, "");
}

TEST_F(ProbeTest, SiblingThreadsAreOneCore) {
  for (int cpu = 0; cpu < 4; ++cpu)
    Set(cpu, "topology/thread_siblings_list", cpu % 2 == 0 ? "0,2" : "1,3");
  EXPECT_EQ(Probe("", 0xf).threads, 2);
  EXPECT_EQ(Probe("2-3", 0xf).threads, 2);
  EXPECT_EQ(Probe("0,2", 0xf).threads, 1);
}

TEST(TargetTest, ReadsTvmsStringsAndBoardNames) {
  for (const auto& [text, isa] : std::map<std::string, std::string>{
           {"llvm -mcpu=core-avx2", "x86-64-v3"},
           {"llvm -mtriple=x86_64-pc-linux-gnu -mattr=+avx2,+avx512f", "x86-64-v4"},
           {"llvm -mtriple=aarch64-linux-gnu -mattr=+neon,+dotprod", "aarch64+dotprod"},
           {"llvm -mtriple=armv8l-linux-gnueabihf -mattr=+neon,+dotprod", "armv7"},
           {"llvm -mcpu=cascadelake", "x86-64-v4+vnni"},
           {"llvm -device=arm_cpu -model=bcm2837 -mtriple=armv7l-linux-gnueabihf -mattr=+neon",
            "armv7"},
           {"llvm -mcpu=cortex-a72 -mtriple=armv7l-linux-gnueabihf", "armv7"},
           {"Pi5", "aarch64+dotprod"}}) {
    EXPECT_EQ(Must(ParseTarget(text)).isa, FindInstructionSet(isa)) << text;
  }
  EXPECT_EQ(Must(ParseTarget("llvm")).isa, nullptr);
  for (const char* text :
       {"vulkan", "cuda -arch=sm_70", "opencl -arch=sm_90", "llvm -mtriple=riscv64-linux-gnu",
        "llvm -mcpu=haswell -mtriple=aarch64-linux-gnu"}) {
    EXPECT_THAT(Refusal(ParseTarget(text).status()), HasSubstr("--target")) << text;
  }
}

TEST(TargetTest, ReadsGpusWithTheirHosts) {
  for (const auto& [text, key] : std::map<std::string, std::string>{
           {"cuda -arch=sm_90a -max_threads_per_block=1024", "generic/sm_90/x86_64"},
           {"cuda -arch=sm_90 -mtriple=aarch64-linux-gnu", "generic/sm_90/aarch64"},
           {"jetson-orin", "generic/sm_87/aarch64"},
           {"OpenCL -device=mali -mtriple=armv7l-linux-gnueabihf", "generic/opencl/arm"}}) {
    const TargetRequest request = Must(ParseTarget(text));
    const Target target = Must(FromProto(ToProto(Must(request.Generic(Abis()[0])))));
    EXPECT_EQ(target.key(), key);
    EXPECT_TRUE(request.Fits(target)) << text;
    EXPECT_FALSE(Must(ParseTarget("native")).Fits(target)) << text;
  }
}

TEST(TargetTest, AGpuIsItsOwnMachineUnlessItSharesMemory) {
  const Host machine = Must(ProbeHost());
  hone_gpu_info gpu = {"Card", "1234", 88, 0, 8, 1024, 65536, 1 << 20};
  const Host card = Must(DescribeGpu(Api::kCuda, gpu, machine));
  EXPECT_EQ(card.id, "1234");
  EXPECT_EQ(card.target.isa->name, "sm_86");
  gpu.traits = HONE_GPU_INTEGRATED;
  EXPECT_EQ(Must(DescribeGpu(Api::kCuda, gpu, machine)).id, machine.id);
  gpu.architecture = 70;
  EXPECT_THAT(Message(DescribeGpu(Api::kCuda, gpu, machine).status()), HasSubstr("Card is sm_70"));
}

class ThermostatTest : public testing::Test {
 protected:
  Thermostat::Verdict Check(double busy_seconds) {
    const Thermostat::Senses senses = {[&] { return rested_ < cools_after_ ? 1.5 : 1.0; },
                                       [&](double seconds) {
                                         rested_ += seconds;
                                         return true;
                                       }};
    return Must(thermostat_.Check(senses, busy_seconds, 1000));
  }

  Thermostat thermostat_;
  double rested_ = 0;
  double cools_after_ = 0;
};

TEST_F(ThermostatTest, AThrottledDeviceRestsUntilItRecovers) {
  EXPECT_EQ(Check(40), Thermostat::Verdict::kSteady);
  EXPECT_EQ(rested_, 0);
  cools_after_ = 3;
  EXPECT_EQ(Check(1), Thermostat::Verdict::kRecovered);
  EXPECT_NEAR(rested_, 3, 0.1);
}

TEST_F(ThermostatTest, OneThatStaysSlowCostsLittleAndBecomesTheNorm) {
  Check(0);
  cools_after_ = 1e9;
  EXPECT_EQ(Check(4), Thermostat::Verdict::kStillSlow);
  EXPECT_LE(rested_, 1.01);
  for (int lease = 0; lease < 20; ++lease) Check(4);
  EXPECT_EQ(Check(4), Thermostat::Verdict::kSteady);
}

}  // namespace
}  // namespace hone
