// Correct programs whose system calls and signals meet pages that the checker has closed. The wrong twins show that the
// watch goes on meanwhile.
#include <array>
#include <atomic>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host_memory.cuh"

using scenario::check;
using scenario::expect;
using scenario::pinned;
using scenario::zeros;

namespace {

constexpr int page_bytes = 4096;

__global__ void set_one(int* value) {
  // SITE race_under_own_handler race_under_default_action race_on_alternate_stack race_inside_handler
  // SITE race_after_caught_fault random_bytes_too_soon
  *value = 1;
}

__global__ void read_one(const int* from, int* to) { *to = *from; }

/// Launches a kernel that the host does not wait for, which closes all pinned and registered pages.
void start_other_work() { set_one<<<1, 1>>>(zeros(1)); }

/// Pinned memory on closed pages, which no work uses.
template <class T>
T& closed() {
  T& made = *new (pinned(sizeof(T) / sizeof(int) + 1)) T{};
  start_other_work();
  return made;
}

/// Heap memory that shares its closed page with registered memory.
template <class T>
T& beside_registered() {
  auto* page = static_cast<char*>(std::aligned_alloc(page_bytes, page_bytes));
  T& made = *new (page) T{};
  check(cudaHostRegister(page + page_bytes - 64, 64, cudaHostRegisterDefault));
  start_other_work();
  return made;
}

std::array<int, 2> pipe_with(const std::string& text) {
  std::array<int, 2> ends{};
  expect(pipe(ends.data()) == 0 &&
         write(ends[1], text.data(), text.size()) == static_cast<long>(text.size()));
  return ends;
}

int file_with(const std::string& text) {
  const int file = fileno(std::tmpfile());
  expect(pwrite(file, text.data(), text.size(), 0) == static_cast<long>(text.size()));
  return file;
}

struct results {
  int count;
  struct stat status;
  pollfd ready;
  char text[256];
};

void make_system_calls(results& out) {
  const std::array<int, 2> ends = pipe_with("abc");
  expect(ioctl(ends[0], FIONREAD, &out.count) == 0 && out.count == 3);
  expect(fstat(ends[0], &out.status) == 0 && S_ISFIFO(out.status.st_mode));
  out.ready = {ends[0], POLLIN, 0};
  expect(poll(&out.ready, 1, -1) == 1 && out.ready.revents == POLLIN);
  expect(read(ends[0], out.text, 3) == 3 && std::strcmp(out.text, "abc") == 0);
  expect(getrandom(out.text, sizeof out.text, 0) == sizeof out.text);
  std::strcpy(out.text, "/bin/false");
  expect(access(out.text, X_OK) == 0 && mlock(out.text, 1) == 0);

  pid_t child = 0;
  char* const arguments[] = {out.text, nullptr};
  expect(posix_spawn(&child, out.text, nullptr, nullptr, arguments, environ) == 0);
  expect(waitpid(child, &out.count, 0) == child && WEXITSTATUS(out.count) == 1);
  expect(fstat(ends[0], reinterpret_cast<struct stat*>(8)) == -1 && errno == EFAULT);
}

SCENARIO(system_calls_on_pinned_memory) { make_system_calls(closed<results>()); }
SCENARIO(system_calls_beside_registered_memory) { make_system_calls(beside_registered<results>()); }

SCENARIO(system_calls_that_point_to_buffers) {
  auto& text = closed<std::array<char, 8>>();
  std::array<int, 2> ends{};
  expect(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()) == 0 && write(ends[1], "abc", 3) == 3);
  iovec part{text.data(), text.size()};
  mmsghdr message{};
  message.msg_hdr.msg_iov = &part;
  message.msg_hdr.msg_iovlen = 1;
  expect(recvmmsg(ends[0], &message, 1, 0, nullptr) == 1 && text[2] == 'c');

  aio_context_t context = 0;
  // Some sandboxes have no such calls.
  if (syscall(SYS_io_setup, 1, &context) != 0) return;
  iocb request{};
  request.aio_lio_opcode = IOCB_CMD_PREAD;
  request.aio_fildes = file_with("xyz");
  request.aio_buf = reinterpret_cast<std::uintptr_t>(text.data());
  request.aio_nbytes = 3;
  iocb* requests = &request;
  io_event done{};
  expect(syscall(SYS_io_submit, context, 1, &requests) == 1);
  expect(syscall(SYS_io_getevents, context, 1, 1, &done, nullptr) == 1 && done.res == 3 && text[2] == 'z');
}

// The read waits for the pipe, so the kernel fills its buffer after the call that submitted it has returned.
SCENARIO(io_ring_reads_into_pinned_memory) {
  io_uring_params layout{};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 1, &layout));
  if (ring < 0) return;
  const auto map = [&](long part) {
    return mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
  };
  auto* queues = static_cast<char*>(map(IORING_OFF_SQ_RING));
  auto& request = *static_cast<io_uring_sqe*>(map(IORING_OFF_SQES));
  int* halves = pinned(2 * page_bytes);
  set_one<<<1, 1>>>(halves);

  const std::array<int, 2> ends = pipe_with("");
  request.opcode = IORING_OP_READ;
  request.fd = ends[0];
  request.addr = reinterpret_cast<std::uintptr_t>(halves + page_bytes);
  request.len = 1;
  *reinterpret_cast<unsigned*>(queues + layout.sq_off.tail) = 1;
  expect(syscall(SYS_io_uring_enter, ring, 1, 0, 0, nullptr, 0) == 1 && write(ends[1], "\7", 1) == 1);
  expect(syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, nullptr, 0) == 0);
  expect(reinterpret_cast<io_uring_cqe*>(queues + layout.cq_off.cqes)->res == 1 && halves[page_bytes] == 7);
}

struct locks {
  sem_t posted;
  std::mutex lock;
  std::condition_variable changed;
  int turn;
};

void take_turns(locks& shared) {
  expect(sem_init(&shared.posted, 1, 0) == 0);
  const timespec past{1, 0};
  expect(sem_timedwait(&shared.posted, &past) == -1 && errno == ETIMEDOUT);
  const auto play = [&](int side) {
    for (int turn = side; turn < 6; turn += 2) {
      std::unique_lock held(shared.lock);
      shared.changed.wait(held, [&] { return shared.turn == turn; });
      usleep(500);
      ++shared.turn;
      shared.changed.notify_one();
    }
  };
  std::thread other([&] {
    usleep(2000);
    sem_post(&shared.posted);
    play(1);
  });
  expect(sem_wait(&shared.posted) == 0);
  play(0);
  other.join();
}

SCENARIO(locks_in_pinned_memory) { take_turns(closed<locks>()); }
SCENARIO(locks_beside_registered_memory) { take_turns(beside_registered<locks>()); }

SCENARIO(thread_is_cancelled_in_system_call) {
  auto& ready = closed<pollfd>();
  ready = {pipe_with("")[0], POLLIN, 0};
  // With a timeout of 0, the thread is mostly in the checker's own code.
  for (const int timeout : {-1, 0, 0, 0}) {
    std::thread waiter([&] {
      while (poll(&ready, 1, timeout) == 0) continue;
    });
    usleep(2000);
    pthread_cancel(waiter.native_handle());
    waiter.join();
  }
}

SCENARIO(registered_files) {
  for (const int rights : {PROT_READ, PROT_READ | PROT_WRITE}) {
    void* mapped = mmap(nullptr, page_bytes, rights, MAP_SHARED, file_with(std::string(page_bytes, 'a')), 0);
    check(cudaHostRegister(mapped, page_bytes, rights == PROT_READ ? cudaHostRegisterReadOnly : 0));
    check(cudaMemcpyAsync(zeros<char>(page_bytes), mapped, page_bytes, cudaMemcpyHostToDevice));
    expect(*static_cast<volatile char*>(mapped) == 'a');
  }
}

SCENARIO(child_of_fork_uses_its_heap) {
  volatile int& value = beside_registered<int>();
  const pid_t child = fork();
  if (child == 0) _exit(++value);
  int status = 0;
  expect(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1 && value == 0);
}

// FINDING host-race: the host writes memory .* which a kernel writes
SCENARIO(random_bytes_too_soon) {
  int* values = pinned(3);
  set_one<<<1, 1>>>(values + 2);
  const int bytes = fixed ? 8 : 12;
  // SITE random_bytes_too_soon
  expect(getrandom(values, bytes, 0) == bytes);
}

int* result;

[[gnu::noinline]] void read_result() {
  // SITE race_under_own_handler race_under_default_action race_on_alternate_stack race_inside_handler
  // SITE race_after_caught_fault
  static_cast<void>(*static_cast<volatile int*>(result));
}

/// The twin has a closed page too, on which it reads the word next to the kernel's.
void start_race(bool fixed) {
  int* values = pinned(2);
  result = values + (fixed ? 1 : 0);
  set_one<<<1, 1>>>(values);
}

void set_handler(int signal, void (*handler)(int), int flags = 0) {
  struct sigaction wanted{}, found{};
  wanted.sa_handler = handler;
  wanted.sa_flags = flags;
  sigfillset(&wanted.sa_mask);
  expect(sigaction(signal, &wanted, nullptr) == 0);
  expect(sigaction(signal, nullptr, &found) == 0 && found.sa_handler == handler);
}

void use_alternate_stack() {
  static std::array<char, 16 << 10> room;
  const stack_t stack{room.data(), 0, room.size()};
  expect(sigaltstack(&stack, nullptr) == 0);
}

void fail(int) { _exit(EXIT_FAILURE); }

// FINDING host-race: which a kernel writes
SCENARIO(race_under_own_handler) {
  start_race(fixed);
  for (const int each : {SIGSEGV, SIGTRAP}) set_handler(each, fail);
  read_result();
}

// FINDING host-race: which a kernel writes
SCENARIO(race_under_default_action) {
  start_race(fixed);
  std::signal(SIGSEGV, SIG_DFL);
  read_result();
}

// As Python's faulthandler does it.
// FINDING host-race: which a kernel writes
SCENARIO(race_on_alternate_stack) {
  start_race(fixed);
  use_alternate_stack();
  set_handler(SIGSEGV, fail, SA_ONSTACK | SA_NODEFER);
  // After a sleep, the read runs the kernel.
  usleep(10'000);
  read_result();
}

// FINDING host-race: which a kernel writes
SCENARIO(race_inside_handler) {
  start_race(fixed);
  set_handler(SIGUSR1, [](int) { read_result(); });
  std::raise(SIGUSR1);
}

sigjmp_buf recovery;

void expect_fault(void (*crash)()) {
  set_handler(SIGSEGV, [](int) { siglongjmp(recovery, 1); }, SA_ONSTACK);
  if (sigsetjmp(recovery, 1) != 0) return;
  crash();
  expect(false);
}

void touch_own_closed_page() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

int overflow(int depth) {
  volatile char frame[64 << 10];
  frame[0] = 1;
  return depth == 0 ? 0 : overflow(depth - 1) + frame[0];
}

// FINDING host-race: which a kernel writes
SCENARIO(race_after_caught_fault) {
  start_race(fixed);
  expect_fault(touch_own_closed_page);
  expect_fault(touch_own_closed_page);
  use_alternate_stack();
  expect_fault([] { overflow(1 << 20); });
  read_result();
}

// host_gaps_test.py runs the wrong forms of the rest, which are no findings.

SCENARIO(crash_beside_closed_pages) {
  start_race(true);
  if (!fixed) touch_own_closed_page();
}

SCENARIO(crash_in_own_handler) {
  start_race(true);
  set_handler(SIGSEGV, [](int) { std::fputs("the program's handler ran\n", stderr); }, SA_RESETHAND);
  if (!fixed) touch_own_closed_page();
}

SCENARIO(registered_stack_is_used) {
  int values[3] = {};
  check(cudaHostRegister(values, sizeof values, cudaHostRegisterDefault));
  set_one<<<1, 1>>>(fixed ? zeros(1) : values);
  check(cudaHostUnregister(values));
}

SCENARIO(registered_memory_is_shared_with_child) {
  auto* values =
      static_cast<int*>(mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fixed ? -1 : fork();
  if (child == 0) _exit(pause());
  check(cudaHostRegister(values, page_bytes, cudaHostRegisterDefault));
  set_one<<<1, 1>>>(values);
  check(cudaDeviceSynchronize());
  if (child > 0) expect(kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child);
}

// The host writes too much to be followed, on a page that the kernel then reads with no order.
SCENARIO(busy_page_is_used_by_later_work) {
  constexpr int count = 4 * page_bytes;
  volatile int* values = pinned(2 * count);
  check(cudaLaunchHostFunc(nullptr, [](void*) {}, nullptr));
  const int* source = const_cast<int*>(values) + (fixed ? count : count - 1);
  read_one<<<1, 1>>>(source, pinned(1));
  for (int i = 0; i < count - 1; ++i) values[i] = i;
}

}  // namespace
