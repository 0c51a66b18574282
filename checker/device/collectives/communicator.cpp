#include "device/collectives/communicator.hpp"

#include <fmt/format.h>

#include "device/processes/peer_group.hpp"

namespace checker::device {

std::string communicator::name_of_ranks(const std::vector<int>& ranks) {
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(ranks, ", "));
}

void communicator::join(platform& p, std::string its_id, int size, int own_rank, context& on) {
  require(own_rank >= 0 && own_rank < size, error::invalid_value,
          "the rank is not below the number of ranks");
  peer_group& peers = p.join_peers(on.device);
  device::team& joined = peers.common.teams[its_id];
  if (joined.devices.empty()) joined.size = size;
  require(joined.size == size, error::invalid_value, "the ranks disagree on their number");
  require(joined.devices.try_emplace(own_rank, p.number_of(on.device)).second, error::invalid_value,
          "another has that rank");
  std::tie(team, id, rank, owner) = std::tuple(&joined, std::move(its_id), own_rank, &on);
  peers.publish();
  peers.messages.note_sending();
  peers.hangs.note_change();
}

void communicator::wait_for_team(platform& p) const {
  p.wait_for_peers(
      owner->device, "ncclCommInitRank", [this] { return std::ssize(team->devices) == team->size; },
      [this] { return fmt::format("waits for {} to join", absent_from(team->devices)); });
  p.engine.peers->messages.note_received();
  const auto has_own_device = [&](const auto& each) {
    return each.first != rank && each.second == team->devices.at(rank);
  };
  require(std::ranges::none_of(team->devices, has_own_device), error::illegal_state,
          "two ranks have one device. Give each its own, and pass their number to --devices");
}

std::uint64_t communicator::offer_split(int colour, int key) {
  team->splits[splits_so_far][rank] = {colour, key};
  return splits_so_far++;
}

void communicator::finish_split(platform& p, std::uint64_t number, communicator& part) const {
  const auto& offers = team->splits.at(number);
  p.engine.peers->hangs.note_change();
  p.wait_for_peers(
      owner->device, "ncclCommSplit", [&] { return std::ssize(offers) == team->size; },
      [&] { return fmt::format("waits for {}", absent_from(offers)); });
  const auto [colour, key] = offers.at(rank);
  if (colour < 0) return;
  int size = 0, new_rank = 0;
  for (const auto& [other, offer] : offers) {
    if (offer.first != colour) continue;
    ++size;
    if (std::pair(offer.second, other) < std::pair(key, rank)) ++new_rank;
  }
  part.join(p, fmt::format("{}/{}/{}", id, number, colour), size, new_rank, *owner);
}

}  // namespace checker::device
