#pragma once

#include <limits>
#include <map>
#include <span>
#include <vector>

#include "ops/batch.h"
#include "ops/program.h"

namespace lanefold {

/// Runs a program in plain f64, reading each weight from its source. It is what ports are compared with.
class Reference {
 public:
  enum class Rounding {
    none,
    as_declared,  // values are rounded to their types, and matrices and caches to the operand type
    int8_inputs,  // and the input of a quantised matrix, unless that is FP8, to int8 in groups of 32
  };

  /// Marks an output that a port may leave with any contents.
  static constexpr double kAnything = std::numeric_limits<double>::quiet_NaN();

  /// `program` must outlive this.
  Reference(const Program& program, Rounding rounding);

  void write(ValueId input, std::span<const float> numbers);
  /// Every value can be read afterwards. Caches and states carry over from step to step.
  void run(const Batch& batch);
  std::span<double> all(ValueId id) { return values_[index_of(id)]; }
  std::span<double> row(ValueId id, int r);
  std::span<double> row(Columns columns, int r) { return row(columns.value, r).subspan(columns.first); }
  /// Whether rounding might make a router choose other experts for row `r` of the last step.
  /// `rounded` ran the same step, in which every row had an output.
  bool nearly_ties(int r, const Reference& rounded) const;

  // For evaluate().
  struct Slot {
    std::vector<double> keys;
    std::vector<double> values;
  };
  const Program& program() const { return program_; }
  const Batch& batch() const { return *batch_; }
  int rows() const { return rows_; }
  std::vector<float> vector(WeightId id) const { return program_[id].read_all(); }
  std::vector<double> matrix_row(const Weight& weight, int r) const;
  std::vector<double> matrix_row(WeightId id, int r) const { return matrix_row(program_[id], r); }
  /// That of row `r`'s sequence, which this clears if the row is its first.
  std::span<double> state(StateId id, int r);
  void store(CacheId cache, int r, std::span<const double> keys, std::span<const double> values);
  const Slot& stored(CacheId cache, int slot) { return caches_[index_of(cache)][slot]; }
  void round(std::span<double> numbers, DType type) const;
  void round_input(std::span<double> rows, WeightId matrix) const;
  /// For each row, by how much a router's choice beat the next best.
  void note_leads(std::vector<double> leads) { leads_.push_back(std::move(leads)); }

 private:
  void run(Section section, size_t rows);

  const Program& program_;
  Rounding rounding_;
  std::vector<std::vector<double>> values_;
  std::vector<std::map<int, Slot>> caches_;
  std::map<int, std::map<StateId, std::vector<double>>> states_;  // by slot
  std::vector<std::vector<double>> leads_;                        // [router][row]
  const Batch* batch_ = nullptr;
  int rows_ = 0;
};

}  // namespace lanefold
