// Runs checkpoints over given tokens and writes every position's logits as raw f32, for test_families.py.
//
//   logits_driver DEVICE [FOLDER TOKENS CHUNKS OUT]...
//
// DEVICE is `reference` or a value of --device. TOKENS and CHUNKS are numbers with commas between them: each chunk is
// one step, and the tokens after the last chunk take a step each. A job that fails does not stop the others.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "backends/loader.h"
#include "base/log.h"
#include "engine/state_pool.h"
#include "models/model.h"
#include "ops/reference.h"
#include "plan/plan.h"

namespace lanefold {
namespace {

struct Job {
  std::string folder;
  std::vector<TokenId> tokens;
  std::vector<int> chunks;
  std::string out;

  int context() const { return static_cast<int>(tokens.size()); }
  int pages() const { return divide_up(context(), kPageTokens); }
};

std::vector<int> parse_numbers(const std::string& text) {
  std::istringstream stream(text);
  std::vector<int> numbers;
  for (int number = 0; stream >> number; stream.ignore()) numbers.push_back(number);
  return numbers;
}

/// Windowed caches get a pool of their own, however little it saves.
Limits limits_of(const Job& job, const Program& program) {
  int rows = 1;
  for (const int chunk : job.chunks) rows = std::clamp(chunk, rows, job.context());
  Limits limits{.rows = rows, .outputs = rows, .context = job.context(), .pages = job.pages(), .slots = 2};
  for (const Cache& cache : program.caches()) limits.window = std::max(limits.window, cache.window);
  return limits;
}

/// Every fifth step goes on from a snapshot.
std::vector<Batch> steps_of(const Job& job, const Limits& limits) {
  StatePool pool(limits);
  TextState state = pool.take();
  // Backwards, so that a kernel which ignores the page table fails.
  std::vector<int> page_table(job.pages());
  std::ranges::generate(page_table, [page = job.pages()]() mutable { return --page; });

  std::vector<Batch> steps;
  for (int position = 0; position < job.context();) {
    const int chunk = steps.size() < job.chunks.size() ? job.chunks[steps.size()] : 1;
    const int count = std::clamp(chunk, 1, job.context() - position);
    Batch& batch = steps.emplace_back();
    if (steps.size() % 5 == 0) pool.release(std::exchange(state, pool.copy(state, batch)));
    pool.extend(state, count);
    batch.add_sequence(std::span(job.tokens).subspan(position, count), position, page_table, state.slot,
                       state.window_pages);
    pool.advance(state, count);
    for (int row = 0; row < count; ++row) batch.add_output(row, {});
    position += count;
  }
  return steps;
}

std::vector<float> run_on_reference(const Program& program, const Job& job) {
  Reference reference(program, Reference::Rounding::as_declared);
  std::vector<float> logits;
  for (const Batch& batch : steps_of(job, limits_of(job, program))) {
    reference.run(batch);
    std::ranges::copy(reference.all(program.results().logits), std::back_inserter(logits));
  }
  return logits;
}

Result<std::vector<float>> run_on_device(Program program, const Job& job, std::string_view device) {
  std::vector<std::string> warnings;
  Target target = TRY(find_target(device, warnings));
  if (const char* names = std::getenv("LANEFOLD_DISABLE")) target.disabled = Disabled(names);

  const Limits limits = limits_of(job, program);
  const ValueId result = program.results().logits;
  const std::unique_ptr<Plan> plan = TRY(Plan::load(TRY(bind_program(std::move(program), target, limits))));
  TRY(plan->poison());

  std::vector<float> logits;
  for (const Batch& batch : steps_of(job, limits)) {
    TRY(plan->run(batch));
    const std::vector<float> step = TRY(plan->read(result, static_cast<int>(batch.outputs.size())));
    logits.insert(logits.end(), step.begin(), step.end());
  }
  return logits;
}

Status run(const Job& job, std::string_view device) {
  Program program = TRY(TRY(Model::open(job.folder)).record(job.context())).program;
  const std::vector<float> logits =
      device == "reference" ? run_on_reference(program, job) : TRY(run_on_device(std::move(program), job, device));
  std::ofstream file(job.out, std::ios::binary);
  file.write(reinterpret_cast<const char*>(logits.data()), std::ssize(logits) * std::streamsize{sizeof(float)});
  if (!file.flush()) return fail(ErrorKind::system, "cannot write {}", job.out);
  return {};
}

}  // namespace
}  // namespace lanefold

int main(int count, char** words) {
  using namespace lanefold;
  if (count % 4 != 2) {
    log_error("usage: logits_driver DEVICE [FOLDER TOKENS CHUNKS OUT]...");
    return 2;
  }
  int exit_code = 0;
  for (int i = 2; i < count; i += 4) {
    const Job job{words[i], parse_numbers(words[i + 1]), parse_numbers(words[i + 2]), words[i + 3]};
    if (const Status status = run(job, words[1]); !status) {
      log_error(formatted("{}: {}", job.folder, status.error().message));
      exit_code = 1;
    }
  }
  return exit_code;
}
