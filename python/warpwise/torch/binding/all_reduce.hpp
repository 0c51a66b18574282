// The all-reduce with a residual and a norm, and its result in fp8.
#pragma once

#include <cmath>

#include "rows.hpp"

namespace warpwise::detail::operators {

/// The arguments that say how a rank reaches the others, as a launcher takes them.
struct exchange_arguments {
  exchange_arguments(call& in, const tensor& workspace, const std::vector<std::int64_t>& peers,
                     std::int64_t own_rank, double timeout)
      : memory(in.write_flat(workspace.of_type({dtype::Byte}).of_dimensions(1, "(bytes,)"))),
        rank(integer(own_rank)) {
    const auto ranks = static_cast<std::int64_t>(peers.size());
    if (ranks < 2 || ranks > 8)
      throw value_error("peers needs the addresses of 2 to 8 workspaces, not " + std::to_string(ranks));
    if (own_rank < 0 || own_rank >= ranks)
      throw value_error("rank is " + std::to_string(own_rank) + ", but there are " + std::to_string(ranks) +
                        " peers");
    if (peers[own_rank] != reinterpret_cast<std::intptr_t>(workspace.data))
      throw value_error("peers[rank] is not the address of workspace");
    if (!(timeout > 0)) throw value_error("timeout must be a positive number of seconds");
    addresses.data = const_cast<std::int64_t*>(peers.data());
    addresses.columns = ranks;
    // Centuries will do for infinity, and still fit into 63 bits.
    timeout_ns = integer(static_cast<std::int64_t>(std::ceil(std::min(timeout * 1e9, 9e18))));
  }

  /// The addresses are in the host's memory.
  argument memory, addresses, rank, timeout_ns;
};

/// Checks the norm's arguments, and returns the type of its weights.
inline const char* check_all_reduce(const tensor& x, const tensor& residual, const tensor& weight,
                                    bool one_plus) {
  check_norm(x, residual, weight, one_plus);
  return in_cpp(weight ? weight.type : x.type);
}

inline void all_reduce_add_rms_norm(call& in, const tensor& x, const tensor& residual, const tensor& weight,
                                    double epsilon, const tensor& workspace,
                                    const std::vector<std::int64_t>& peers, std::int64_t rank, bool one_plus,
                                    double timeout, std::int64_t most_blocks) {
  const char* weights = check_all_reduce(x, residual, weight, one_plus);
  const argument out = in.write(in.result(x.size, {x.type}));
  const exchange_arguments exchange(in, workspace, peers, rank, timeout);
  in.launch({"all_reduce_add_rms_norm", in_cpp(x.type), in_cpp(residual.type), weights},
            {out, in.write(residual), in.read(x), in.read(weight), integer(one_plus), number(epsilon),
             exchange.memory, exchange.addresses, exchange.rank, exchange.timeout_ns, integer(most_blocks)});
}

template <class How>
void all_reduce_add_rms_norm_quantized(call& in, const tensor& x, const tensor& residual,
                                       const tensor& weight, double epsilon, const tensor& workspace,
                                       const std::vector<std::int64_t>& peers, std::int64_t rank,
                                       bool one_plus, double timeout, std::int64_t most_blocks, How how) {
  const char* weights = check_all_reduce(x, residual, weight, one_plus);
  const quantized_results out(in, x.size, how);
  const exchange_arguments exchange(in, workspace, peers, rank, timeout);
  in.launch({"all_reduce_add_rms_norm_quantized", out.type, out.family, in_cpp(x.type), in_cpp(residual.type),
             weights},
            {out.values, out.scales, out.how, out.form, in.write(residual), in.read(x), in.read(weight),
             integer(one_plus), number(epsilon), exchange.memory, exchange.addresses, exchange.rank,
             exchange.timeout_ns, integer(most_blocks)});
}

}  // namespace warpwise::detail::operators
