#include "runtime/inspect/backtrace.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include <fmt/core.h>

namespace pippin::runtime {
namespace {

constexpr std::size_t kMostFrames = 32;

/// libdw's own would ask servers on the network.
int find_no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                       Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                       GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

const StackSample& sample_at(void* place) { return **static_cast<const StackSample**>(place); }

pid_t list_no_threads(Dwfl* /*session*/, void* /*sample*/, void** /*thread*/) { return 0; }

bool find_thread(Dwfl* /*session*/, pid_t /*id*/, void* sample, void** thread) {
  *thread = sample;
  return true;
}

bool read_sampled_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* place) {
  const StackSample& sample = sample_at(place);
  const std::uint64_t offset = address - sample.registers.stack;
  if (offset >= sample.size || sample.size - offset < sizeof *word) return false;
  *word = load<Dwarf_Word>(&sample.bytes[offset]);
  return true;
}

bool set_sampled_registers(Dwfl_Thread* thread, void* place) {
  constexpr int kFramePointer = 6;  // DWARF's numbers for x86-64; the stack pointer is next.
  constexpr int kInstructionPointer = 16;
  const sched::Registers& registers = sample_at(place).registers;
  const std::array<Dwarf_Word, 3> words{registers.frame, registers.stack, registers.instruction};
  return ::dwfl_thread_state_registers(thread, kFramePointer, 2, words.data()) &&
         ::dwfl_thread_state_registers(thread, kInstructionPointer, 1, &words[2]);
}

int note_frame(Dwfl_Frame* frame, void* list) {
  auto& addresses = *static_cast<std::vector<std::uintptr_t>*>(list);
  Dwarf_Addr address = 0;
  if (!::dwfl_frame_pc(frame, &address, nullptr) || address == 0) return DWARF_CB_ABORT;
  addresses.push_back(addresses.empty() ? address : address - 1);  // Inside the call, not after it.
  return addresses.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
}

std::string demangle(const char* symbol) {
  constexpr std::size_t kLongest = 200;
  const std::unique_ptr<char, void (*)(void*)> plain{
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free};
  const std::string_view name{plain ? plain.get() : symbol};
  return fmt::format("{}{}", name.substr(0, kLongest), name.size() > kLongest ? "..." : "");
}

/// Frames that only pass a call on, which an optimized build would not have.
bool is_plumbing(std::string_view frame) {
  return frame.starts_with("pippin::FunctionRef<") ||
         frame.find("std::__invoke") != std::string_view::npos;
}

}  // namespace

StackSample StackSample::of_parked(const sched::FiberState& fiber) {
  const sched::Registers& registers = fiber.context.registers();
  const std::size_t depth = reinterpret_cast<std::uintptr_t>(fiber.stack.top) - registers.stack;
  StackSample sample{.bytes = std::vector<std::byte>(std::min(depth, kLargest))};
  sample.take(fiber.stack, registers);
  return sample;
}

// A stack has the sanitizers' red zones in it, and may be that of a thread blocked in the kernel.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] void StackSample::take(
    const sched::Stack& stack, const sched::Registers& where) noexcept {
  registers = where;
  const auto* from = reinterpret_cast<const volatile std::byte*>(where.stack);
  if (from < stack.bottom) return;
  for (size = 0; size < bytes.size() && from < stack.top; ++size) bytes[size] = *from++;
}

Symbolizer::Symbolizer() {
  static constexpr Dwfl_Callbacks kFiles{::dwfl_linux_proc_find_elf, find_no_debug_file, nullptr,
                                         nullptr};
  static constexpr Dwfl_Thread_Callbacks kThread{
      list_no_threads, find_thread, read_sampled_word, set_sampled_registers, nullptr, nullptr};
  session_ = ::dwfl_begin(&kFiles);
  if (session_ == nullptr) return;
  ::dwfl_linux_proc_report(session_, ::getpid());
  ::dwfl_report_end(session_, nullptr, nullptr);
  ::dwfl_attach_state(session_, nullptr, ::getpid(), &kThread, &sample_);
}

Symbolizer::~Symbolizer() { ::dwfl_end(session_); }

std::string Symbolizer::backtrace(const StackSample& sample) {
  if (session_ == nullptr || sample.registers.instruction == 0) return {};
  sample_ = &sample;
  std::vector<std::uintptr_t> addresses;
  ::dwfl_getthread_frames(session_, ::getpid(), note_frame, &addresses);
  std::string lines;
  for (const std::uintptr_t address : addresses) {
    const std::string frame = describe(address);
    if (frame.starts_with("pippin::sched::Scheduler::fiber_main")) break;
    if (is_plumbing(frame)) continue;
    lines += fmt::format("    at {}\n", frame);
  }
  return lines;
}

std::string Symbolizer::describe(std::uintptr_t address) const {
  Dwfl_Module* const module = ::dwfl_addrmodule(session_, address);
  if (module == nullptr) return fmt::format("{:#x}", address);
  Dwarf_Addr start = 0;
  const char* const file =
      ::dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  const char* const symbol = ::dwfl_module_addrname(module, address);
  std::string text =
      symbol != nullptr ? demangle(symbol) : fmt::format("{}+{:#x}", file, address - start);

  int number = 0;
  Dwfl_Line* const line = ::dwfl_module_getsrc(module, address);
  if (const char* const source =
          ::dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr)) {
    text += fmt::format(" ({}:{})", source, number);
  }
  return text;
}

}  // namespace pippin::runtime
