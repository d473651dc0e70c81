# Programs include "support/support.h" and define their cases with TEST(); main() comes from here.
support_lib = static_library('test-support', 'harness.c', 'host.c', 'observe.c', 'fixture.c',
  'transfer.c',
  include_directories: src_inc, dependencies: [client_dep, threads, dl])
support_dep = declare_dependency(link_with: support_lib,
  include_directories: [include_directories('..'), src_inc],
  dependencies: [client_dep, threads, dl])

sanitized_flag = '-DSANITIZED=' + (get_option('b_sanitize') == 'none' ? '0' : '1')
