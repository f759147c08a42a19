#include "models/model.h"

#include "checkpoint/folder.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/gguf/translation.h"
#include "checkpoint/known_formats.h"
#include "checkpoint/layouts.h"
#include "checkpoint/quantized/quantized.h"
#include "models/scope.h"
#include "models/shapes.h"
#include "ops/derived_weights.h"

namespace lanefold {
namespace {

/// Whether most of the plain weights are bf16. The tensors decide, since the config's `dtype` may be stale or absent.
bool is_bf16(const WeightSource& weights) {
  if (weights.seeded) return weights.seeded == DType::bf16;
  size_t bf16_bytes = 0;
  size_t other_bytes = 0;
  for (const auto& [name, tensor] : weights.tensors) {
    if (tensor.type) (tensor.type == DType::bf16 ? bf16_bytes : other_bytes) += tensor.bytes.size();
  }
  return bf16_bytes > other_bytes;
}

Result<WeightSource> seeded_weights(std::string_view shape, std::string_view format) {
  for (const DType type : {DType::f16, DType::bf16, DType::f32}) {
    if (equal_in_any_case(name_of(type), format)) return WeightSource{{std::string(shape)}, type};
  }
  const Format* quantized = find_format(format);
  if (quantized == nullptr) {
    return fail(ErrorKind::unsupported,
                "there is no weight format {}; choose f16, bf16, f32, or one that `lanefold kernels` lists", format);
  }
  const DType type = is_bitnet(quantized->scheme) ? DType::bf16 : DType::f16;  // as in such models' own files
  return WeightSource{{std::string(shape)}, type, *quantized};
}

}  // namespace

Result<Format> find_quantizable(std::string_view name) {
  std::string known;
  for (const std::string_view format : kQuantizableFormats) {
    if (equal_in_any_case(format, name)) return *find_format(format);
    known += formatted("{}{}", known.empty() ? "" : ", ", format);
  }
  return fail(ErrorKind::unsupported, "lanefold cannot quantise to {}; choose one of {}", name, known);
}

struct Model::Source {
  const Family* family;
  Config config;
  WeightSource weights;
  int vocabulary = 0;
  int max_context = 0;
  bool has_prediction_head = false;

  Recorder recorder(int context, Part part) const {
    return {weights, family->overflows_f16 || is_bf16(weights) ? DType::bf16 : DType::f16, context, part};
  }
};

Result<Model> Model::open(const std::filesystem::path& path, std::string_view quantize) {
  std::optional<Format> format;
  if (!quantize.empty()) format = TRY(find_quantizable(quantize));
  if (const std::optional<std::filesystem::path> gguf = TRY(find_gguf(path))) {
    auto [config, weights] = TRY(translate_gguf(TRY(map_gguf_parts(*gguf))));
    return check({TRY(find_family(config)), config, {std::move(weights), {}, format}});
  }
  const Config config = TRY(read_model_config(path));
  const Family* family = TRY(find_family(config));
  StoredWeights weights{path.string(), TRY(map_tensors(path))};
  TRY(make_banks_modules(weights));
  TRY(gather_quantized(config, weights));
  TRY(unify_layout(family->name, weights));
  return check({family, config, {std::move(weights), {}, format}});
}

Result<Model> Model::from_shape(std::string_view name, std::string_view format, std::optional<int> layers) {
  const Config config = TRY(shape_config(name, layers));
  const Family* family = TRY(find_family(config));
  if (format.empty()) format = family->name == "bitnet" ? "bitnet" : "bf16";
  return check({family, config, TRY(seeded_weights(name, format))});
}

/// A trial recording finds whatever is wrong with the config or the tensors.
Result<Model> Model::check(Source source) {
  Recorder recorder = source.recorder(1, Part::model);
  source.max_context = source.family->record(source.config, Scope(recorder));
  TRY(source.config.status());  // first, since a bad size also makes the tensors look wrong
  const Recording recording = TRY(std::move(recorder).finish());
  source.vocabulary = recording.program[recording.program.results().logits].width;
  source.has_prediction_head = recording.has_prediction_head;
  return Model(std::make_shared<const Source>(std::move(source)));
}

std::string_view Model::family() const { return source_->family->name; }
int Model::vocabulary() const { return source_->vocabulary; }
int Model::max_context() const { return source_->max_context; }
bool Model::has_prediction_head() const { return source_->has_prediction_head; }

Result<Recording> Model::record(int context, Part part) const {
  if (context < 1 || context > max_context()) {
    return fail(ErrorKind::context_length, "a context of {} tokens is outside what {} can see; choose from 1 to {}",
                context, source_->weights.name, max_context());
  }
  Recorder recorder = source_->recorder(context, part);
  source_->family->record(source_->config, Scope(recorder));
  return std::move(recorder).finish();
}

}  // namespace lanefold
