library_sources += files('address.cc', 'control.cc', 'socket.cc', 'stream.cc', 'udp.cc')
