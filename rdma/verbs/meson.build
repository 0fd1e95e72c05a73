library_sources += files('fabric.cc')
