#pragma once

// `bench --profile`: where a step's time goes.

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "plan/plan.h"

namespace lanefold {

/// The least that a stage must do.
struct Work {
  double bytes = 0;       // of matrices, keys, values and states; activations are left out
  double operations = 0;  // two for each multiply-add of a product or of attention
};
Work work_of(const Binding& binding, const Op& op, int rows, const Batch& batch);

/// What the device reaches on one large matrix: reading it for one row, and multiplying it by many.
struct Peaks {
  double gigabytes_per_second = 0;
  double teraflops = 0;
};
/// The better of bf16 and the format of the binding's own matrices.
Result<Peaks> measure_peaks(const Binding& binding);

/// Sums over steps, for each port and shape.
class Profile {
 public:
  /// Plan::run, with the stages timed.
  Result<std::vector<Choice>> run(Plan& plan, const Batch& batch);

  /// Both are for one step, with the longest first.
  Status print(std::string_view title, const Peaks& peaks) const;
  Json to_json() const;

 private:
  struct Line {
    std::string port;
    std::string shape;
    double calls = 0;
    double seconds = 0;
    Work work;
  };

  std::vector<Line> lines_of_a_step() const;

  std::map<std::pair<std::string, std::string>, Line> lines_;
  int steps_ = 0;
};

}  // namespace lanefold
