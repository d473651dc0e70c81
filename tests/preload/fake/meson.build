# gcc's sanitizers misread some blocks of dynamic thread-local storage, and die.
static_tls = '-ftls-model=initial-exec'

subdir('first')
subdir('second')

fake_runtimes = []
foreach runtime : [['10', 'cudart'], ['12', 'cudart-bundled']]
  fake_runtimes += [[runtime[0], shared_library(runtime[1], 'runtime.c', soversion: runtime[0],
    c_args: static_tls, include_directories: src_inc, dependencies: dl, link_args: '-Wl,-Bsymbolic')]]
endforeach

# For each level: the interposers that go before and after the shim.
fake_interposers = []
foreach level : caller_levels
  shared_library('bystander-' + level, 'bystander.c', c_args: '-' + level, dependencies: dl)
  foreach runtime : fake_runtimes
    shared_library('user-@0@-@1@'.format(runtime[0], level), 'runtime_user.c',
      c_args: '-' + level, link_with: runtime[1])
  endforeach
  pair = []
  foreach build : ['1', '2']
    pair += shared_library('interposer-@0@-@1@'.format(build, level), 'interposer.c',
      c_args: ['-' + level, '-DFAKE_BUILD=' + build, sanitized_flag],
      include_directories: src_inc, dependencies: dl)
  endforeach
  fake_interposers += [pair]
endforeach

shared_library('realm-bundled', 'bystander.c', dependencies: dl)
shared_library('with-realm', 'realm.c')

# By its path, so that no run path leads it past a board's model.
shared_library('plugin-linked', 'plugin.c', c_args: '-DLINKED=1',
  include_directories: src_inc, dependencies: dl,
  link_args: ['-Wl,--no-as-needed', sim_driver.full_path()], link_depends: sim_driver)
shared_library('plugin-looking-up', 'plugin.c', c_args: '-DLINKED=0',
  include_directories: src_inc, dependencies: dl)
