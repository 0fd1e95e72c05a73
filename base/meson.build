# Distributions differ in whether their xxHash picks vector instructions at run time.
if compiler.has_function('XXH3_64bits_dispatch', dependencies: xxhash)
  add_project_arguments('-DPIPPIN_XXH_DISPATCH', language: 'cpp')
endif

library_sources += files(
  'error.cc', 'fail.cc', 'fork_guard.cc', 'hash.cc', 'histogram.cc', 'mapping.cc', 'random.cc',
  'shared_library.cc', 'size.cc', 'text.cc', 'url.cc',
  'files/archive.cc', 'files/data_folder.cc', 'files/messages.cc', 'files/output_file.cc',
  'files/text_file.cc',
)
