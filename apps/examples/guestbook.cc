// Usage: guestbook serve URL | guestbook sign URL NAME WORDS | guestbook read URL
// An RPC service that keeps typed values in a store, and its client.

#include <csignal>
#include <iostream>

#include <pippin/pippin.h>

namespace rpc = pippin::rpc;
namespace kv = pippin::kv;
using namespace std::chrono_literals;

namespace {

struct Signing {
  std::string_view name;
  std::string_view words;
};

struct Entry {
  std::string name;
  std::string words;
  std::uint32_t visits = 0;
};

struct Page {
  std::vector<Entry> entries;
};

const rpc::Method<Signing, Entry> kSign{"guestbook.sign"};
const rpc::Method<rpc::Nothing, Page> kRead{"guestbook.read"};

rpc::Handlers handlers_on(const kv::Store& store) {
  rpc::Handlers handlers;
  handlers.on(kSign, [entries = kv::Typed<Entry>{store}](const Signing& signing) {
    if (signing.name.empty())
      throw pippin::Error{pippin::Errc::kInvalidArgument, "say who you are"};
    Entry entry{std::string{signing.name}, std::string{signing.words}};
    entries.modify(signing.name, [&](const std::optional<Entry>& old) {
      entry.visits = old ? old->visits + 1 : 1;
      return entry;
    });
    return entry;
  });
  handlers.on(kRead, [store](rpc::Nothing) {
    Page page;
    store.scan({.limit = 100}, [&](std::string_view /*name*/, std::string_view stored) {
      page.entries.push_back(kv::Typed<Entry>::decode(stored));
      return true;
    });
    return page;
  });
  return handlers;
}

void serve(std::string_view url) {
  pippin::Signals stop{SIGINT, SIGTERM};
  const auto store = kv::Store::open("shm://", {.index = "tree"});
  auto server = rpc::Server::listen(url, handlers_on(store), {.all_cores = true});
  std::cout << "listening on " << server.url() << std::endl;
  stop.wait();
  server.stop(5s);  // Calls in flight may finish.
}

void show(const Entry& entry) {
  std::cout << entry.name << " (visit " << entry.visits << "): " << entry.words << '\n';
}

void sign(std::string_view url, const Signing& signing) {
  const auto client = rpc::Client::connect(url);
  show(*client.call(kSign, signing, 1s));
}

void read(std::string_view url) {
  const auto page = rpc::Client::connect(url).call(kRead, {}, 1s);
  for (const Entry& entry : page->entries) show(entry);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "serve" && argc == 3) {
    pippin::run({}, [&] { serve(argv[2]); });
  } else if (command == "sign" && argc == 5) {
    pippin::run({.cores = 1}, [&] { sign(argv[2], {.name = argv[3], .words = argv[4]}); });
  } else if (command == "read" && argc == 3) {
    pippin::run({.cores = 1}, [&] { read(argv[2]); });
  } else {
    std::cerr << "usage: guestbook serve URL | sign URL NAME WORDS | read URL\n";
    return 2;
  }
} catch (const pippin::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
