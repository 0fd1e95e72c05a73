# Distributions differ in whether their xxHash picks vector instructions at run time.
if compiler.has_function('XXH3_64bits_dispatch', dependencies: dependency('libxxhash'))
  add_project_arguments('-DPIPPIN_XXH_DISPATCH', language: 'cpp')
endif

library_sources += files(
  'client.cc',
  'heap/allocator.cc',
  'heap/epochs.cc',
  'heap/heap.cc',
  'heap/keeper.cc',
  'heap/record.cc',
  'heap/spare_lists.cc',
  'index/hash_index.cc',
  'index/index.cc',
  'root.cc',
  'store.cc',
  'sync/attempt.cc',
  'sync/cider.cc',
  'sync/key_queue.cc',
  'sync/optimistic.cc',
  'sync/policy.cc',
  'sync/write_batch.cc',
)
