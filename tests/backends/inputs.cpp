#include "backends/inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/formats.h"
#include "ops/noise.h"

namespace lanefold {
namespace {

WeightPart random_part(Random& random, int rows, int columns, Storage storage) {
  const float deviation = 1 / std::sqrt(static_cast<float>(columns));
  WeightPart part{.name = "matrix", .type = storage.type, .rows = rows};
  if (storage.scheme) part.format = format_with(*storage.scheme);
  if (storage.seeded) {
    part.source = WeightPart::Source::seeded;
    part.seed = random.bits();
    part.mean = deviation / 8;
    part.deviation = deviation;
    return part;
  }
  if (storage.scheme) {
    part.codec = random_codec(random, *storage.scheme, rows, columns, deviation);
    return part;
  }
  // Lines are padded and start at an odd address, as a slice of a file's tensor may.
  const size_t line = (storage.transposed ? rows : columns) + 3;
  std::vector<float> numbers = random.numbers(line * (storage.transposed ? columns : rows), deviation);
  for (float& number : numbers) number = round_to(DType::f16, round_to(DType::bf16, number));
  const auto bytes = std::make_shared<std::vector<std::byte>>(1 + numbers.size() * size_of(storage.type));
  narrow(numbers, storage.type, bytes->data() + 1);
  part.data = bytes->data() + 1;
  part.row_stride = storage.transposed ? 1 : line;
  part.column_stride = storage.transposed ? line : 1;
  part.owner = bytes;
  return part;
}

}  // namespace

uint32_t Random::bits() { return philox({{drawn_++, 0, 0, 0}}, seed_).word[0]; }

std::vector<float> Random::numbers(size_t count, float deviation, float mean) {
  const uint32_t stream = bits();
  std::vector<float> drawn(count);
  for (uint32_t i = 0; i < count; ++i) {
    const float bell = (seeded_number(stream, 3 * i) + seeded_number(stream, 3 * i + 1)) * 0.7F;
    const bool outlier = seeded_number(stream, 3 * i + 2) > 1.678F;
    drawn[i] = mean + deviation * bell * (outlier ? 8.0F : 1.0F);
  }
  return drawn;
}

std::vector<TokenId> Random::tokens(int count, int vocabulary) {
  std::vector<TokenId> drawn(count);
  for (TokenId& token : drawn) token = below(vocabulary);
  return drawn;
}

std::vector<int> Random::shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
  return order;
}

Weight random_matrix(Random& random, int rows, int columns, std::span<const Storage> storages) {
  Weight weight{.columns = columns};
  const auto parts = static_cast<int>(storages.size());
  for (int i = 0; i < parts; ++i) {
    const int count = storages[i].rows > 0 ? storages[i].rows : (rows - weight.rows()) / (parts - i);
    weight.parts.push_back(random_part(random, count, columns, storages[i]));
  }
  return weight;
}

Weight random_bank(Random& random, int experts, int rows, int columns, const Storage& storage) {
  std::vector<WeightPart> parts(experts);
  for (WeightPart& part : parts) part = random_part(random, rows, columns, storage);
  return Weight::bank(std::move(parts), columns);
}

WeightId add_matrix(Program& program, Random& random, int rows, int columns) {
  return program.add(random_matrix(random, rows, columns, std::array{Storage{program.operand_type()}}));
}

WeightId add_vector(Program& program, Random& random, int size, float mean) {
  return program.add(Weight::from_numbers("vector", random.numbers(size, 0.25F, mean)));
}

Norm add_norm(Program& program, Random& random, int size, float offset) {
  return {add_vector(program, random, size, 1 - offset), 0.01F, offset};  // an epsilon too large to leave out unseen
}

WeightId add_frequencies(Program& program, int count) {
  std::vector<float> frequencies(count);
  for (int i = 0; i < count; ++i) frequencies[i] = std::pow(10000.0F, -static_cast<float>(i) / count);
  return program.add(Weight::from_numbers("frequencies", std::move(frequencies)));
}

Decay add_decay(Program& program, Random& random, Columns steps, int heads) {
  std::vector<float> rates(heads);
  for (int head = 0; head < heads; ++head) rates[head] = -std::pow(0.2F, static_cast<float>(head % 4)) / 2;
  return {steps, add_vector(program, random, heads), program.add(Weight::from_numbers("rates", std::move(rates)))};
}

Batch plain_batch(Random& random, int rows, int vocabulary, int end) {
  end = std::max(end, rows);
  Batch batch;
  batch.add_sequence(random.tokens(rows, vocabulary), end - rows, std::vector<int>(divide_up(end, kPageTokens)));
  return batch;
}

Limits limits_for(std::span<const Batch> batches) {
  Limits limits;
  const auto raise = [](int& limit, auto needed) { limit = std::max(limit, static_cast<int>(needed)); };
  for (const Batch& batch : batches) {
    raise(limits.rows, batch.rows.size());
    raise(limits.sequences, batch.sequences.size());
    raise(limits.outputs, batch.outputs.size());
    raise(limits.context, batch.context());
    raise(limits.pages, std::ranges::max(batch.pages) + 1);
    raise(limits.slots, std::ranges::max(batch.rows, {}, &Row::state_slot).state_slot + 1);
    raise(limits.adjustments, batch.adjustments.size());
    limits.masks |= !batch.masks.empty();
  }
  return limits;
}

}  // namespace lanefold
