#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/loading.h"

namespace lanefold::server {

/// The loaded models, which share one budget. Loads and unloads take turns, in the order in which they were asked for.
/// Any number of threads may use it at once.
class ModelPool {
 public:
  /// Keeps a model loaded for as long as it lives.
  using Lease = std::shared_ptr<LoadedModel>;
  /// Whether whoever waits has given up.
  using HasLeft = std::function<bool()>;

  struct Recipe {
    std::string id;
    std::optional<int> context;  // if given, a model that is loaded with another is loaded again
    std::function<Result<PlannedModel>()> plan;
  };

  struct Settings {
    uint64_t budget_bytes = 0;
    int queue_limit = 0;  // of each model, and of the requests that wait for a load
    std::function<void(const PlannedModel& planned)> on_load;
    std::function<void(const std::string& id)> on_unload;
  };

  struct Contents {
    std::vector<std::shared_ptr<const LoadedModel>> models;  // the most recently used first; these are no leases
    std::string loading;
    uint64_t used_bytes = 0;

    /// Null if it is not loaded.
    std::shared_ptr<const LoadedModel> find(std::string_view id) const;
  };

  explicit ModelPool(Settings settings) : settings_(std::move(settings)) {}

  /// Loads a model that is planned already, into a pool that nobody uses yet.
  Status begin_with(const Recipe& recipe, PlannedModel planned);
  /// Null unless the model is loaded, and is to stay so.
  Lease lease_loaded(const std::string& id);
  /// Loads the model if need be. Others make room for it: the idle ones first, and those used longest ago. Nothing is
  /// unloaded until the plan is made, and what was is loaded again if the weights then fail to load.
  Outcome<Lease> lease(const Recipe& recipe, const HasLeft& has_left);
  /// Waits for the model's requests. `then` runs before anything can load it again.
  Outcome<void> unload(const std::string& id, const HasLeft& has_left, const std::function<Status()>& then = {});
  Contents contents() const;

  /// Gives no more leases.
  void drain();
  /// Also fails the requests under way.
  void abort();
  bool has_leases() const;
  Outcome<void> check_open() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  class Turn;

  struct Resident {
    Recipe recipe;
    std::shared_ptr<LoadedModel> loaded;
    int leases = 0;
    Clock::time_point last_used = Clock::now();
    /// If it is to be unloaded, the first turn that may no longer lease it.
    std::optional<uint64_t> closed_from;
  };

  Resident* find_open(const std::string& id, std::optional<int> context, uint64_t turn);
  Lease lend(Resident& resident);
  Outcome<void> wait(Lock& lock, const HasLeft& has_left, const std::function<bool()>& is_over);
  void close_for_room(const std::string& id, uint64_t bytes);
  Outcome<std::vector<Recipe>> make_room(Lock& lock, const std::string& id, uint64_t bytes, const HasLeft& has_left);
  Result<Resident*> start(Lock& lock, const Recipe& recipe, PlannedModel planned);
  void restore(Lock& lock, const std::vector<Recipe>& recipes);

  const Settings settings_;
  mutable std::mutex mutex_;  // guards all that follows
  std::condition_variable changed_;
  std::list<Resident> residents_;
  std::list<uint64_t> line_;  // the first has the turn, and alone adds, closes and removes residents
  uint64_t next_turn_ = 0;
  std::string loading_;
  bool draining_ = false;
};

}  // namespace lanefold::server
