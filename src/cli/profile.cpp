#include "cli/profile.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "cli/output.h"

namespace lanefold {
namespace {

int experts_chosen(const Program& program, const Op& op) {
  if (const auto* routed = std::get_if<FusedRoutedMoe>(&op)) return routed->route.chosen;
  if (const auto* mixture = std::get_if<FusedMoe>(&op)) return program[mixture->choices].width;
  if (const auto* product = std::get_if<ExpertLinear>(&op)) return program[product->choices].width;
  return 1;
}

const Scoring* scoring_of(const Op& op) {
  if (const auto* whole = std::get_if<PagedAttention>(&op)) return &whole->scoring;
  if (const auto* partial = std::get_if<AttentionPartial>(&op)) return &partial->scoring;
  if (const auto* fused = std::get_if<FusedRopeAttention>(&op)) return &fused->attention.scoring;
  return nullptr;
}

StateId state_of(const Op& op) {
  if (const auto* update = std::get_if<SsmUpdate>(&op)) return update->scan.state;
  const auto own_state = [](const auto& any) {
    if constexpr (requires { any.state; }) {
      return any.state;
    } else {
      return StateId::none;
    }
  };
  return std::visit(own_state, op);
}

double spared_share(const Program& program, const Stage& stage, const Batch& batch) {
  if (stage.spared_columns == 0) return 0;
  const double width = program[*operands_of(stage.op).writes.begin()].width;
  return stage.spared_columns / width *
         (1 - static_cast<double>(batch.outputs.size()) / static_cast<double>(batch.rows.size()));
}

std::string shape_of(const Program& program, const Op& op) {
  std::vector<std::string> shapes;
  for (const WeightId id : operands_of(op).matrices)
    shapes.push_back(formatted("{}x{}", program[id].rows(), program[id].columns));
  return joined(shapes, " ");
}

/// The best of a few runs of one linear.
Result<Work> rates_of_linear(const Target& target, const std::optional<Format>& format, int rows) {
  constexpr int kColumns = 8192;
  constexpr int kRuns = 4;
  // Far more than any cache holds, and for a GPU enough to make a launch's own time small.
  const int outputs = (target.device.kind == BackendKind::cpu ? 32768 : 262144) / (rows > 1 ? 8 : 1);
  Program program(format ? DType::f16 : DType::bf16);
  const WeightPart part{.source = WeightPart::Source::seeded,
                        .type = program.operand_type(),
                        .rows = outputs,
                        .deviation = 1,
                        .format = format};
  const ValueId input = program.input(kColumns, program.operand_type());
  record(program, Linear{input, {program.add(Weight{{part}, kColumns})}});
  const int pages = divide_up(rows, kPageTokens);
  const std::unique_ptr<Plan> plan =
      TRY(Plan::load(TRY(bind_program(std::move(program), target, {.rows = rows, .context = rows, .pages = pages}))));
  TRY(plan->write(input, Weight{{{.source = part.source, .rows = rows, .deviation = 1}}, kColumns}.read_all()));

  Batch batch;
  batch.add_sequence(std::vector<TokenId>(rows), 0, std::vector<int>(pages));
  double seconds = INFINITY;
  for (int run = 0; run < kRuns; ++run) {
    const Stopwatch watch;
    TRY(plan->run(batch));
    seconds = std::min(seconds, watch.seconds());
  }
  const Work work = work_of(plan->binding(), plan->binding().program.ops().front(), rows, batch);
  return Work{work.bytes / seconds, work.operations / seconds};
}

}  // namespace

Work work_of(const Binding& binding, const Op& op, int rows, const Batch& batch) {
  const Program& program = binding.program;
  Work work;
  if (std::holds_alternative<Embed>(op)) return work;  // it reads one row of its table
  const double chosen = experts_chosen(program, op);
  for (const WeightId id : operands_of(op).matrices) {
    const double experts = program[id].experts();
    const double experts_read = experts * (1 - std::pow(1 - chosen / experts, rows));  // if chosen at random
    work.bytes += experts_read * static_cast<double>(binding.packings[index_of(id)].bytes);
    work.operations += 2 * chosen * rows * program[id].rows() * program[id].columns;
  }
  if (const StateId state = state_of(op); given(state)) {
    work.bytes += static_cast<double>(program[state].numbers * sizeof(float) * batch.sequences.size());
  }
  if (const Scoring* scoring = scoring_of(op)) {
    const Cache& cache = program[scoring->cache];
    const auto keys_seen = [&](const Row& row) -> double {
      return scoring->window > 0 ? std::min(row.position + 1, scoring->window) : row.position + 1;
    };
    const auto key_bytes = static_cast<double>(2 * size_of(program.operand_type()) * cache.width());
    for (const RowRange& range : batch.sequences)
      work.bytes += key_bytes * keys_seen(batch.rows[range.first + range.count - 1]);
    for (const Row& row : batch.rows) work.operations += 4 * keys_seen(row) * scoring->query_heads * cache.head_size;
  }
  return work;
}

Result<Peaks> measure_peaks(const Binding& binding) {
  const auto size = [](const Weight& weight) { return int64_t{weight.rows()} * weight.columns * weight.experts(); };
  std::vector<std::optional<Format>> formats(1);
  const Weight& largest = *std::ranges::max_element(binding.program.weights(), {}, size);
  if (largest.quantized()) formats.push_back(largest.parts.front().format);
  Peaks peaks{TRY(rates_of_linear(binding.target, {}, 1)).bytes / 1e9};
  const int rows = binding.target.device.kind == BackendKind::cpu ? 512 : 2048;
  for (const std::optional<Format>& format : formats) {
    peaks.teraflops = std::max(peaks.teraflops, TRY(rates_of_linear(binding.target, format, rows)).operations / 1e12);
  }
  return peaks;
}

Result<std::vector<Choice>> Profile::run(Plan& plan, const Batch& batch) {
  std::vector<Timing> timings;
  std::vector<Choice> choices = TRY(plan.run(batch, &timings));
  ++steps_;
  for (const auto& [stage, rows, seconds] : timings) {
    const std::pair key{std::string(stage->port->name), shape_of(plan.binding().program, stage->op)};
    Line& line = lines_.try_emplace(key, Line{key.first, key.second}).first->second;
    Work work = work_of(plan.binding(), stage->op, rows, batch);
    work.operations *= 1 - spared_share(plan.binding().program, *stage, batch);
    line.calls += 1;
    line.seconds += seconds;
    line.work = {line.work.bytes + work.bytes, line.work.operations + work.operations};
  }
  return choices;
}

std::vector<Profile::Line> Profile::lines_of_a_step() const {
  std::vector<Line> lines;
  lines.reserve(lines_.size());
  for (const auto& [key, sum] : lines_) {
    lines.push_back({sum.port,
                     sum.shape,
                     sum.calls / steps_,
                     sum.seconds / steps_,
                     {sum.work.bytes / steps_, sum.work.operations / steps_}});
  }
  std::ranges::sort(lines, std::greater(), &Line::seconds);
  return lines;
}

Status Profile::print(std::string_view title, const Peaks& peaks) const {
  const std::vector<Line> lines = lines_of_a_step();
  double total = 0;
  for (const Line& line : lines) total += line.seconds;
  Table table{{std::string(title), "matrices", "calls", "  us each", "share", "  GB/s", "TFLOP/s"}};
  for (const auto& [port, shape, calls, seconds, work] : lines) {
    table.push_back({port, shape, formatted("{:5.0f}", calls), formatted("{:9.1f}", seconds / calls * 1e6),
                     formatted("{:4.0f}%", 100 * seconds / total),
                     work.bytes > 0 ? formatted("{:6.0f}", work.bytes / seconds / 1e9) : "",
                     work.operations > 0 ? formatted("{:7.2f}", work.operations / seconds / 1e12) : ""});
  }
  table.push_back({"all stages", "", "", formatted("{:9.1f}", total * 1e6)});
  table.push_back({"the device's peaks", "", "", "", "", formatted("{:6.0f}", peaks.gigabytes_per_second),
                   formatted("{:7.2f}", peaks.teraflops)});
  TRY(lanefold::print("\n"));
  return print_table(table);
}

Json Profile::to_json() const {
  Json stages = Json::array();
  for (const auto& [port, shape, calls, seconds, work] : lines_of_a_step()) {
    const auto rate = [&](double amount) { return amount > 0 && seconds > 0 ? Json(amount / seconds) : Json(); };
    stages.push_back({{"port", port},
                      {"matrices", shape},
                      {"calls", calls},
                      {"seconds", seconds},
                      {"gb_s", rate(work.bytes / 1e9)},
                      {"tflop_s", rate(work.operations / 1e12)}});
  }
  return stages;
}

}  // namespace lanefold
