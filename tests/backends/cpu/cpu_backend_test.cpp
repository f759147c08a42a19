// What is particular to the CPU. Its ports are tested with those of every other back end.

#include "backends/cpu/cpu_backend.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/instruction_set.h"
#include "backends/inputs.h"
#include "base/file.h"
#include "plan/plan.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

std::unique_ptr<Plan> load(const Program& program, const Limits& limits, std::string_view disabled = "") {
  Target target{&cpu_backend(), must(cpu_backend().probe()).front(), Disabled(disabled)};
  target.device.units = 3;
  return must(Plan::load(must(bind_program(program, target, limits))));
}

/// How many of the pages that hold `bytes` are mapped into this process now.
size_t present_pages(std::span<const std::byte> bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::vector<uint64_t> entries(bytes.size() / page);
  const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(bytes.data()) / page * sizeof(uint64_t));
  EXPECT_EQ(pread(map, entries.data(), std::span(entries).size_bytes(), offset), std::span(entries).size_bytes());
  close(map);
  return std::ranges::count_if(entries, [](uint64_t entry) { return entry >> 63 != 0; });
}

TEST(InstructionSets, DisablingOneTakesTheBetterOnesAlong) {
  for (size_t i = 0; i < kOptionalInstructionSets.size(); ++i) {
    const std::string_view chosen = choose_instruction_set(Disabled(kOptionalInstructionSets[i])).name;
    EXPECT_EQ(std::ranges::count(std::span(kOptionalInstructionSets).subspan(i), chosen), 0) << chosen;
    EXPECT_EQ(choose_instruction_set({}, chosen).name, chosen);
  }
}

TEST(CpuBackend, PackingLeavesNoneOfTheFileResident) {
  constexpr int kRows = 2000;
  constexpr int kColumns = 1024;
  const ScratchFolder folder;
  const MappedFile file = must(MappedFile::open(folder.write("weights", std::string(2 * kRows * kColumns, '\x11'))));
  ASSERT_EQ(file.text().find('\0'), std::string::npos);
  ASSERT_GT(present_pages(file.bytes()), 0);

  Program program(DType::f16);
  const WeightPart part{"weights", WeightPart::Source::mapped, DType::f16, kRows, file.bytes().data(), kColumns};
  record(program, Embed{program.add(Weight{{part}, kColumns})});
  load(program, {});
  EXPECT_EQ(present_pages(file.bytes()), 0);
}

TEST(CpuBackend, MemoryIsNotResidentBeforeItIsUsed) {
  constexpr size_t kBytes = size_t{256} << 20;
  const std::unique_ptr<Backend> backend = must(cpu_backend().open(must(cpu_backend().probe()).front(), {}));
  EXPECT_LT(present_pages({must(backend->allocate(kBytes)), kBytes}) * sysconf(_SC_PAGESIZE), kBytes / 16);
}

/// With these weights and inputs every sum is an integer that f32 holds, so the result is exact in any order.
TEST(CpuBackend, ALinearSpansSeveralBlocksOfRowsOutputsAndInputs) {
  constexpr int kRows = 1100;
  constexpr int kOutputs = 1001;
  constexpr int kInputs = 259;
  std::vector<float> weights(size_t{kOutputs} * kInputs);
  std::vector<float> x(size_t{kRows} * kInputs);
  for (int output = 0; output < kOutputs; ++output) std::fill_n(&weights[output * kInputs], kInputs, output);
  for (int r = 0; r < kRows; ++r) x[r * kInputs + r % (kInputs - 1)] = x[(r + 1) * kInputs - 1] = r;

  Program program(DType::f16);
  const ValueId in = program.input(kInputs, DType::f16);
  const ValueId out =
      program.pin(record(program, Linear{in, {program.add(Weight::from_numbers("w", weights, kInputs))}}));
  Random random(1);
  const Batch batch = plain_batch(random, kRows);
  const std::unique_ptr<Plan> plan = load(program, limits_for({&batch, 1}));
  must(plan->poison());
  must(plan->write(in, x));
  must(plan->run(batch));
  const std::vector<float> result = must(plan->read(out, kRows));
  for (int i = 0; i < kRows * kOutputs; ++i) ASSERT_EQ(result[i], 2 * (i / kOutputs) * (i % kOutputs)) << i;
}

TEST(CpuBackend, AnOverflowOfF16StaysVisibleOnEveryInstructionSet) {
  Program program(DType::f16);
  const ValueId in = program.input(2);
  const ValueId rounded = record(program, Slice{in, 0, 2}, DType::f16);
  const ValueId out =
      program.pin(record(program, Linear{rounded, {program.add(Weight::from_numbers("w", {1, 1}, 2))}}));
  Random random(1);
  const Batch batch = plain_batch(random, 2);
  for (const std::string_view disabled : {"", "avx512", "avx2"}) {
    const std::unique_ptr<Plan> plan = load(program, limits_for({&batch, 1}), disabled);
    must(plan->write(in, std::array{1e6F, 1.0F, NAN, 1.0F}));
    must(plan->run(batch));
    const std::vector<float> result = must(plan->read(out, 2));
    EXPECT_EQ(result[0], INFINITY) << disabled;
    EXPECT_TRUE(std::isnan(result[1])) << disabled;
  }
}

/// The fused samplers rule most tokens out by bounds, which their expansions never do.
TEST(CpuBackend, FusedSamplersDrawTheirExpansionsTokens) {
  constexpr int kVocabulary = 3001;
  constexpr int kRows = 300;
  Program program(DType::f16);
  const ValueId in = program.input(kVocabulary);
  record_sampler(program, record(program, SelectRows{in}));

  Random random(2);
  Batch batch = plain_batch(random, kRows);
  batch.outputs.clear();
  std::vector<float> logits;
  const auto one_of = [&](auto... choices) { return std::array{choices...}[random.below(sizeof...(choices))]; };
  for (int r = 0; r < kRows; ++r) {
    batch.add_output(r, {one_of(0, 0, 1, 40, 5000), one_of(1.0F, 0.9F, 0.5F, 0.0F), one_of(0.0F, 0.0F, 0.05F, 1.0F),
                         one_of(1.0F, 0.7F, 3.0F, 1e-6F), random.bits()});
    const bool tied = one_of(false, true);
    for (const float logit : random.numbers(kVocabulary, one_of(0.1F, 1.0F, 4.0F), one_of(0.0F, -100.0F))) {
      logits.push_back(random.below(50) == 0 ? -INFINITY : tied ? std::round(logit) : logit);
    }
  }
  const auto draw = [&](std::string_view disabled) {
    const std::unique_ptr<Plan> plan = load(program, limits_for({&batch, 1}), disabled);
    must(plan->write(in, logits));
    must(plan->run(batch));
    return must(plan->read(program.results().tokens, kRows));
  };
  const std::vector<float> expanded = draw("gumbel_max_sample,rejection_sample");
  for (const std::string_view disabled : {"", "avx512", "avx2"}) EXPECT_EQ(draw(disabled), expanded) << disabled;
}

}  // namespace
}  // namespace lanefold
