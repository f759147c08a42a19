#include "server/pool.h"

#include <algorithm>

#include "base/log.h"

namespace lanefold::server {
namespace {

/// So that the loaded models go on serving while slow work is done.
template <class Work>
auto unlocked(std::unique_lock<std::mutex>& lock, const Work& work) {
  lock.unlock();
  auto result = without_exceptions(work);
  lock.lock();
  return result;
}

}  // namespace

/// A place in the line. It is taken and given up with the mutex held.
class ModelPool::Turn {
 public:
  explicit Turn(ModelPool& pool) : pool_(pool), number_(pool.line_.emplace_back(pool.next_turn_++)) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (has_come()) {
      pool_.loading_.clear();
      for (Resident& resident : pool_.residents_) resident.closed_from.reset();
    }
    pool_.line_.remove(number_);
    pool_.changed_.notify_all();
  }

  uint64_t number() const { return number_; }
  bool has_come() const { return pool_.line_.front() == number_; }

 private:
  ModelPool& pool_;
  uint64_t number_;
};

std::shared_ptr<const LoadedModel> ModelPool::Contents::find(std::string_view id) const {
  const auto found = std::ranges::find_if(models, [&](const auto& loaded) { return loaded->model.name == id; });
  return found == models.end() ? nullptr : *found;
}

Status ModelPool::begin_with(const Recipe& recipe, PlannedModel planned) {
  Lock lock(mutex_);
  TRY(start(lock, recipe, std::move(planned)));
  return {};
}

ModelPool::Lease ModelPool::lease_loaded(const std::string& id) {
  const Lock lock(mutex_);
  Resident* resident = draining_ ? nullptr : find_open(id, {}, next_turn_);
  return resident != nullptr ? lend(*resident) : nullptr;
}

Outcome<ModelPool::Lease> ModelPool::lease(const Recipe& recipe, const HasLeft& has_left) {
  Lock lock(mutex_);
  if (std::ssize(line_) > settings_.queue_limit) {
    return refuse(
        429, "queue_full",
        formatted("{} requests wait for a model to load; try again later, or raise --max-queue", line_.size()));
  }
  const Turn turn(*this);
  const auto open_resident = [&] { return find_open(recipe.id, recipe.context, turn.number()); };
  TRY_OUTCOME(wait(lock, has_left, [&] { return open_resident() != nullptr || turn.has_come(); }));
  if (Resident* resident = open_resident()) return lend(*resident);

  loading_ = recipe.id;
  Result<PlannedModel> planned = unlocked(lock, recipe.plan);
  if (!planned) return cannot_load(recipe.id, planned.error());
  const std::vector<Recipe> gone = TRY_OUTCOME(make_room(lock, recipe.id, planned->model.memory_bytes, has_left));
  const Result<Resident*> started = start(lock, recipe, *std::move(planned));
  if (!started) {
    restore(lock, gone);
    return refuse(500, "load_failed", formatted("{} failed to load: {}", recipe.id, started.error().message));
  }
  if (draining_) return Refusal(shutting_down());
  return lend(**started);
}

Outcome<void> ModelPool::unload(const std::string& id, const HasLeft& has_left, const std::function<Status()>& then) {
  Lock lock(mutex_);
  const Turn turn(*this);
  TRY_OUTCOME(wait(lock, has_left, [&] { return turn.has_come(); }));
  TRY_OUTCOME(make_room(lock, id, 0, has_left));
  if (then) TRY(unlocked(lock, then));
  return {};
}

ModelPool::Contents ModelPool::contents() const {
  const Lock lock(mutex_);
  std::vector<const Resident*> order;
  for (const Resident& resident : residents_) order.push_back(&resident);
  std::ranges::sort(order, std::greater(), &Resident::last_used);
  Contents contents{.loading = loading_};
  for (const Resident* resident : order) {
    contents.models.push_back(resident->loaded);
    contents.used_bytes += resident->loaded->model.memory_bytes;
  }
  return contents;
}

void ModelPool::drain() {
  const Lock lock(mutex_);
  draining_ = true;
}

void ModelPool::abort() {
  const Lock lock(mutex_);
  draining_ = true;
  for (const Resident& resident : residents_) resident.loaded->engine.abort();
}

bool ModelPool::has_leases() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(residents_, [](const Resident& resident) { return resident.leases > 0; });
}

Outcome<void> ModelPool::check_open() const {
  const Lock lock(mutex_);
  return draining_ ? Refusal(shutting_down()) : Outcome<void>();
}

/// Those who were waiting when it was closed still get it, or two models in demand would be loaded for each request.
ModelPool::Resident* ModelPool::find_open(const std::string& id, std::optional<int> context, uint64_t turn) {
  const auto found = std::ranges::find_if(residents_, [&](const Resident& resident) {
    return resident.recipe.id == id && turn < resident.closed_from.value_or(UINT64_MAX) &&
           (!context || context == resident.loaded->model.limits.context);
  });
  return found == residents_.end() ? nullptr : &*found;
}

ModelPool::Lease ModelPool::lend(Resident& resident) {
  struct Loan {
    ModelPool& pool;
    Resident& resident;

    ~Loan() {
      const Lock lock(pool.mutex_);
      --resident.leases;
      resident.last_used = Clock::now();
      pool.changed_.notify_all();
    }
  };
  const auto loan = std::make_shared<Loan>(*this, resident);
  ++resident.leases;
  resident.last_used = Clock::now();
  return {loan, resident.loaded.get()};
}

Outcome<void> ModelPool::wait(Lock& lock, const HasLeft& has_left, const std::function<bool()>& is_over) {
  while (!draining_ && !is_over()) {
    if (has_left()) return client_left();
    changed_.wait_for(lock, kLeavingCheck);
  }
  return draining_ ? Refusal(shutting_down()) : Outcome<void>();
}

/// Closes the model `id`, and as many others as must go for `bytes` to be free. One that has become idle is taken
/// instead of a busy one, and otherwise the choice stays as it was.
void ModelPool::close_for_room(const std::string& id, uint64_t bytes) {
  const auto claim_to_stay = [&](const Resident& resident) {
    return std::tuple(resident.recipe.id != id, resident.leases > 0, !resident.closed_from, resident.last_used);
  };
  residents_.sort(
      [&](const Resident& first, const Resident& second) { return claim_to_stay(first) < claim_to_stay(second); });
  for (const Resident& resident : residents_) bytes += resident.loaded->model.memory_bytes;
  for (Resident& resident : residents_) {
    const bool goes = resident.recipe.id == id || bytes > settings_.budget_bytes;
    resident.closed_from = goes ? std::optional(resident.closed_from.value_or(next_turn_)) : std::nullopt;
    bytes -= goes ? resident.loaded->model.memory_bytes : 0;
  }
}

/// Gives what it has unloaded.
Outcome<std::vector<ModelPool::Recipe>> ModelPool::make_room(Lock& lock, const std::string& id, uint64_t bytes,
                                                             const HasLeft& has_left) {
  TRY_OUTCOME(wait(lock, has_left, [&] {
    close_for_room(id, bytes);
    return std::ranges::none_of(residents_, [](const Resident& each) { return each.closed_from && each.leases > 0; });
  }));
  std::list<Resident> closed;
  closed.splice(closed.end(), residents_, residents_.begin(),
                std::ranges::find_if(residents_, [](const Resident& each) { return !each.closed_from; }));
  std::vector<Recipe> gone;
  TRY(unlocked(lock, [&]() -> Status {
    for (; !closed.empty(); closed.pop_front()) {
      closed.front().loaded->engine.stop();  // whoever still looks at the model must not hold its memory
      gone.push_back(closed.front().recipe);
      settings_.on_unload(gone.back().id);
    }
    return {};
  }));
  return gone;
}

Result<ModelPool::Resident*> ModelPool::start(Lock& lock, const Recipe& recipe, PlannedModel planned) {
  const auto load = [&]() -> Result<std::shared_ptr<LoadedModel>> {
    settings_.on_load(planned);
    auto loaded = std::make_shared<LoadedModel>(std::move(planned), settings_.queue_limit);
    TRY(loaded->engine.wait_until_loaded());
    return loaded;
  };
  std::shared_ptr<LoadedModel> loaded = TRY(unlocked(lock, load));
  return &residents_.emplace_back(Resident{recipe, std::move(loaded)});
}

void ModelPool::restore(Lock& lock, const std::vector<Recipe>& recipes) {
  for (const Recipe& recipe : recipes) {
    loading_ = recipe.id;
    const Result<Resident*> started = unlocked(lock, recipe.plan).and_then([&](PlannedModel planned) {
      return start(lock, recipe, std::move(planned));
    });
    if (!started) log_warning(formatted("{} cannot be loaded again: {}", recipe.id, started.error().message));
  }
}

}  // namespace lanefold::server
