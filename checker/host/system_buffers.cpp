#include "host/system_buffers.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <csignal>
#include <span>

#include <linux/aio_abi.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

namespace checker::host {
namespace {

/// Older requests do not say how large their argument is.
constexpr std::uint64_t least_bytes_of_ioctl = 64;
/// The kernel moves no more in one call.
constexpr std::uint64_t most_bytes_moved = INT_MAX;

template <class Element>
std::span<const Element> array_at(long address, long count) {
  const bool is_valid = address != 0 && count >= 0 && count <= IOV_MAX;
  return {std::bit_cast<const Element*>(address), is_valid ? static_cast<std::size_t>(count) : 0};
}

class buffer_walk {
 public:
  buffer_walk(std::optional<long> result, buffer_visitor visit, void* context)
      : result_(result), left_(result.value_or(most_bytes_moved)), visit_(visit), context_(context) {}

  void data(long address, std::uint64_t bytes, buffer_use use) {
    const std::uint64_t moved = std::min(bytes, left_);
    left_ -= moved;
    if (address > 0 && moved != 0) visit_(context_, {static_cast<std::uint64_t>(address), moved}, use);
  }

  void other(long address, std::uint64_t bytes) const {
    if (!result_ && address >= 0)
      visit_(context_, intersection({static_cast<std::uint64_t>(address), bytes}, all_memory),
             buffer_use::other);
  }

  void vector(long address, long count, buffer_use use) {
    for (const iovec& each : array_at<iovec>(address, count))
      data(std::bit_cast<long>(each.iov_base), each.iov_len, use);
  }

  void message(long address, buffer_use use) {
    for (const msghdr& header : array_at<msghdr>(address, 1)) {
      other(address, sizeof(mmsghdr));
      other(std::bit_cast<long>(header.msg_name), header.msg_namelen);
      other(std::bit_cast<long>(header.msg_control), header.msg_controllen);
      vector(std::bit_cast<long>(header.msg_iov), static_cast<long>(header.msg_iovlen), use);
    }
  }

  void messages(long address, long count, buffer_use use) {
    for (const mmsghdr& each : array_at<mmsghdr>(address, result_.value_or(count))) {
      left_ = result_ ? each.msg_len : most_bytes_moved;
      message(std::bit_cast<long>(&each), use);
    }
  }

  /// The kernel copies the data, or pins its pages, before it returns.
  void requests(long address, long count) {
    for (const iocb* each : array_at<const iocb*>(address, result_.value_or(count))) {
      if (each == nullptr) return;
      left_ = most_bytes_moved;
      const auto buffer = static_cast<long>(each->aio_buf), size = static_cast<long>(each->aio_nbytes);
      if (each->aio_lio_opcode == IOCB_CMD_PREAD) data(buffer, size, buffer_use::target);
      if (each->aio_lio_opcode == IOCB_CMD_PWRITE) data(buffer, size, buffer_use::source);
      if (each->aio_lio_opcode == IOCB_CMD_PREADV) vector(buffer, size, buffer_use::target);
      if (each->aio_lio_opcode == IOCB_CMD_PWRITEV) vector(buffer, size, buffer_use::source);
    }
  }

 private:
  std::optional<long> result_;
  std::uint64_t left_;
  buffer_visitor visit_;
  void* context_;
};

}  // namespace

void for_each_buffer(const system_call& call, std::optional<long> result, buffer_visitor visit,
                     void* context) {
  using enum buffer_use;
  buffer_walk walk(result, visit, context);
  const auto [a, b, c, d, e, f] = call.arguments;
  const auto as_int = [](long argument) { return static_cast<int>(argument); };
  switch (call.number) {
    case SYS_recvfrom:
      walk.other(e, sizeof(sockaddr_storage));
      walk.other(f, sizeof(socklen_t));
      [[fallthrough]];
    case SYS_read:
    case SYS_pread64:
    case SYS_getdents64:
    case SYS_mq_timedreceive: return walk.data(b, c, target);
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
    case SYS_mq_timedsend: return walk.data(b, c, source);
    case SYS_getrandom: return walk.data(a, b, target);
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_process_vm_readv: return walk.vector(b, as_int(c), target);
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_process_vm_writev:
    case SYS_vmsplice: return walk.vector(b, as_int(c), source);
    case SYS_recvmsg: return walk.message(b, target);
    case SYS_sendmsg: return walk.message(b, source);
    case SYS_recvmmsg: return walk.messages(b, as_int(c), target);
    case SYS_sendmmsg: return walk.messages(b, as_int(c), source);
    case SYS_io_submit: return walk.requests(c, b);
    case SYS_accept:
    case SYS_accept4: return walk.other(b, sizeof(sockaddr_storage)), walk.other(c, sizeof(socklen_t));
    case SYS_wait4: return walk.other(b, sizeof(int)), walk.other(d, sizeof(rusage));
    case SYS_waitid: return walk.other(c, sizeof(siginfo_t)), walk.other(e, sizeof(rusage));
    case SYS_rt_sigtimedwait: return walk.other(b, sizeof(siginfo_t));
    case SYS_msgrcv: return walk.other(b, sizeof(long) + c);
    case SYS_ioctl: return walk.other(c, std::max<std::uint64_t>(_IOC_SIZE(b), least_bytes_of_ioctl));
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_madvise: return walk.other(a, b);
    case SYS_io_uring_enter: return walk.other(0, as_int(b) != 0 ? all_memory.bytes : 0);
    default: return;
  }
}

}  // namespace checker::host
