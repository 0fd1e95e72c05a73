library_sources += files(
  'client.cc',
  'clients.cc',
  'heap/allocator.cc',
  'heap/epochs.cc',
  'heap/heap.cc',
  'heap/keeper.cc',
  'heap/record.cc',
  'heap/spare_lists.cc',
  'index/array_index.cc',
  'index/hash_index.cc',
  'index/index.cc',
  'root.cc',
  'store.cc',
  'sync/attempt.cc',
  'sync/cider.cc',
  'sync/key_queue.cc',
  'sync/mcs.cc',
  'sync/optimistic.cc',
  'sync/policy.cc',
  'sync/spin.cc',
  'sync/write_batch.cc',
)

# Indexes and policies that register themselves: see docs/extending.md.
extensions = []
