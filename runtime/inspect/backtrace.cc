#include "runtime/inspect/backtrace.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/shared_library.h"

namespace pippin::runtime {
namespace {

constexpr std::size_t kMostFrames = 32;

struct Libdw {
  SharedLibrary library{"libdw.so.1", "libdw, which backtraces need", "libdw1"};
  PIPPIN_IMPORT(dwfl_addrmodule);
  PIPPIN_IMPORT(dwfl_attach_state);
  PIPPIN_IMPORT(dwfl_begin);
  PIPPIN_IMPORT(dwfl_end);
  PIPPIN_IMPORT(dwfl_frame_pc);
  PIPPIN_IMPORT(dwfl_getthread_frames);
  PIPPIN_IMPORT(dwfl_lineinfo);
  PIPPIN_IMPORT(dwfl_linux_proc_find_elf);
  PIPPIN_IMPORT(dwfl_linux_proc_report);
  PIPPIN_IMPORT(dwfl_module_addrname);
  PIPPIN_IMPORT(dwfl_module_getsrc);
  PIPPIN_IMPORT(dwfl_module_info);
  PIPPIN_IMPORT(dwfl_report_end);
  PIPPIN_IMPORT(dwfl_thread_state_registers);
};

/// Throws if the library is absent.
const Libdw& libdw() { return loaded<Libdw>(); }

/// Replaces libdw's search for separate debug files, which would query servers on the network.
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
  return libdw().dwfl_thread_state_registers(thread, kFramePointer, 2, words.data()) &&
         libdw().dwfl_thread_state_registers(thread, kInstructionPointer, 1, &words[2]);
}

int note_frame(Dwfl_Frame* frame, void* list) {
  auto& addresses = *static_cast<std::vector<std::uintptr_t>*>(list);
  Dwarf_Addr address = 0;
  if (!libdw().dwfl_frame_pc(frame, &address, nullptr) || address == 0) return DWARF_CB_ABORT;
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

/// Whether the frame only forwards a call. An optimized build would not have such a frame.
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

// Not instrumented, because a stack contains the sanitizers' red zones, and may belong to another
// thread that is blocked in the kernel.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] void StackSample::take(
    const sched::Stack& stack, const sched::Registers& where) noexcept {
  registers = where;
  const auto* from = reinterpret_cast<const volatile std::byte*>(where.stack);
  if (from < stack.bottom) return;
  for (size = 0; size < bytes.size() && from < stack.top; ++size) bytes[size] = *from++;
}

Symbolizer::Symbolizer() {
  try {
    libdw();
  } catch (const Error& error) {
    excuse_ = fmt::format("    ({})\n", error.what());
    return;
  }
  const Dwfl_Callbacks& files = once([] {
    return Dwfl_Callbacks{libdw().dwfl_linux_proc_find_elf, find_no_debug_file, nullptr, nullptr};
  });
  static constexpr Dwfl_Thread_Callbacks kThread{
      list_no_threads, find_thread, read_sampled_word, set_sampled_registers, nullptr, nullptr};
  session_ = libdw().dwfl_begin(&files);
  if (session_ == nullptr) return;
  libdw().dwfl_linux_proc_report(session_, ::getpid());
  libdw().dwfl_report_end(session_, nullptr, nullptr);
  libdw().dwfl_attach_state(session_, nullptr, ::getpid(), &kThread, &sample_);
}

Symbolizer::~Symbolizer() {
  if (session_ != nullptr) libdw().dwfl_end(session_);
}

std::string Symbolizer::backtrace(const StackSample& sample) {
  if (session_ == nullptr) return std::exchange(excuse_, {});
  if (sample.registers.instruction == 0) return {};
  sample_ = &sample;
  std::vector<std::uintptr_t> addresses;
  libdw().dwfl_getthread_frames(session_, ::getpid(), note_frame, &addresses);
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
  Dwfl_Module* const module = libdw().dwfl_addrmodule(session_, address);
  if (module == nullptr) return fmt::format("{:#x}", address);
  Dwarf_Addr start = 0;
  const char* const file = libdw().dwfl_module_info(module, nullptr, &start, nullptr, nullptr,
                                                    nullptr, nullptr, nullptr);
  const char* const symbol = libdw().dwfl_module_addrname(module, address);
  std::string text =
      symbol != nullptr ? demangle(symbol) : fmt::format("{}+{:#x}", file, address - start);

  int number = 0;
  Dwfl_Line* const line = libdw().dwfl_module_getsrc(module, address);
  if (const char* const source =
          libdw().dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr)) {
    text += fmt::format(" ({}:{})", source, number);
  }
  return text;
}

}  // namespace pippin::runtime
