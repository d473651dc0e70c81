executable('pinshim-bench', 'worker.c', 'subject.c', 'data.c', 'calls.c', 'live.c',
  'registrations.c', 'process.c', dependencies: tools_dep)
shared_library('empty', 'empty.c')

# Two rows preload a library by hand, which a sanitized or cross build does not allow.
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  test('bench-quick', python, args: files('test_bench.py'),
    env: tools_env, suite: 'bench', timeout: 300)
endif
