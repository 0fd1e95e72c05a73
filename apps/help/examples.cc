#include <map>

#include "apps/help/help.h"

namespace pippin::apps {

void add_examples(CLI::App& root) {
  // A command that is not listed shows the example of its first subcommand.
  const std::map<std::string_view, std::string_view> arguments_of{
      {"pippin ycsb", "-P workloads/a.properties -threads 4096 --report run.html"},
      {"pippin memnode", "--listen shm://demo --memory 1GiB"},
      {"pippin cluster status", "--cluster etcd://127.0.0.1:2379/local --wait 10s"},
      {"pippin cluster drain", "tcp://127.0.0.1:7471 --cluster etcd://127.0.0.1:2379/local"},
      {"pippin cluster rollback", "--cluster etcd://127.0.0.1:2379/local"},
      {"pippin cluster forget", "tcp://127.0.0.1:7471 --cluster etcd://127.0.0.1:2379/local"},
      {"pippin serve", "--resp 6379 --memcached 11211 --memory 1GiB --evict"},
      {"pippin kv get", "greeting --fabric shm://demo"},
      {"pippin kv put", "greeting hello --ttl 90s --fabric shm://demo"},
      {"pippin kv erase", "greeting --fabric shm://demo"},
      {"pippin kv scan", "--prefix greet --limit 10 --fabric shm://demo"},
      {"pippin kv dump", "keys.dump --fabric shm://demo"},
      {"pippin kv restore", "keys.dump --fabric shm://demo"},
      {"pippin fs mount", "files --data-dir data --size 1GiB"},
      {"pippin fs agent", "--listen shm://files --data-dir data"},
      {"pippin fs check", "data"},
      {"pippin inspect", "shm://demo"},
      {"pippin bench sched", "--only yield,spawn --fibers 1000"},
      {"pippin bench verbs", "--verb read --size 8,64,4KiB --depth 128"},
      {"pippin bench lock", "--clients 16 --names 1,1000 --hold 10us"},
      {"pippin bench echo", "--connections 100 --size 1KiB"},
      {"pippin bench serialize", "--shape record,pairs --way flat"},
      {"pippin bench rpc", "--url shm://calls --size 512,4KiB --in-flight 256"},
      {"pippin bench udp", "--size 64,1KiB --in-flight 128"},
      {"pippin bench serve", "--connect 6379 --keys 100000 --pipeline 32"},
      {"pippin bench stages", "--simulate"},
      {"pippin bench cider", "--only skew --keys 100000 --sync auto,cider+combine"},
      {"pippin bench store", "--only load --keys 1000000 --index tree"},
      {"pippin bench calls", "--only get,multi_get --value-size 8,4096 --keys 100000"},
      {"pippin bench cluster", "--nodes 2,4 --copies 2"},
      {"pippin bench fs", "--data-dir data --work sequential,fsync --bytes 64MiB"},
      {"pippin bench tpcc", "--warehouses 1 --sync cider"},
      {"pippin bench bank", "--sync auto --clients 1,16,256 --cores 2"},
      {"pippin bench tatp", "--subscribers 10000 --clients 64"},
      {"pippin sim", "--seeds 200 --faults pause,crash"},
      {"pippin check", "history.jsonl --time-limit 10s"},
      {"pippin nic list", "--json"},
      {"pippin nic setup", "eth1 --huge-pages 512MiB --dry-run"},
      {"pippin doctor", "--json"},
      {"pippin man", "| man -l -"},
      {"pippin completion", "bash > pippin.bash && source pippin.bash"},
  };
  for (CLI::App* const command : all_commands(root)) {
    for (const CLI::App* const shown : all_commands(*command)) {
      const auto found = arguments_of.find(path_of(*shown));
      if (found == arguments_of.end()) continue;
      const std::string remark = command->get_footer();
      command->footer(remark + (remark.empty() ? "" : "\n") + "Example: " + path_of(*shown) + ' ' +
                      std::string{found->second});
      break;
    }
  }
}

}  // namespace pippin::apps
