library_sources += files('socket.cc')
