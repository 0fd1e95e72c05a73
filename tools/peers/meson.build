executable('cuckoo_ycsb', 'cuckoo_ycsb.cc', dependencies: ycsb)
