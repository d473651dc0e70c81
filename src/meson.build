# Everything but the entry points, which the unit tests must not get.
core_sources = files(
  'api/batch.c', 'api/box.c', 'api/call.c', 'api/callback.c', 'api/context.c', 'api/copy.c',
  'api/graph.c', 'api/graph_read.c', 'api/memop.c', 'api/memset.c', 'api/node_chain.c',
  'api/node_record.c', 'api/order.c', 'api/pageable.c', 'api/query.c', 'api/register.c',
  'api/runtime.c', 'api/submit.c', 'api/transfer.c',
  'registry/choose.c', 'registry/join.c', 'registry/lifetime.c', 'registry/promote.c',
  'registry/registry.c', 'registry/stale.c', 'registry/table.c',
  'backing/alias.c', 'backing/alias_plan.c', 'backing/alias_survey.c',
  'backing/backing.c', 'backing/chunked.c', 'backing/coherence.c',
  'backing/fence.c', 'backing/mapped.c', 'backing/merge.c', 'backing/merged.c', 'backing/mirror.c',
  'backing/native.c', 'backing/pageable.c', 'backing/pool.c', 'backing/route.c',
  'backing/same_address.c', 'backing/staging.c', 'backing/sweep.c', 'backing/work.c',
  'driver/context.c', 'driver/driver.c', 'driver/stream.c',
  'os/fault.c', 'os/lines.c', 'os/memory.c', 'os/pages.c', 'os/swap.c', 'os/symbols.c',
  'os/threads.c', 'os/vma.c',
  'util/log.c', 'util/report.c', 'util/settings.c', 'util/size.c', 'util/spanmap.c',
)
interpose_sources = files(
  'interpose/dlsym.c', 'interpose/dlsym_entry.S', 'interpose/entries.c', 'interpose/hooks.c',
  'interpose/proc_address.c', 'interpose/process.c',
)

shim_args = ['-fvisibility=hidden']
if get_option('b_sanitize') != 'none'
  shim_args += '-DPINSHIM_SANITIZED'
endif
# Its threads and signal handlers stay, so the library must never be unloaded.
shim_link_args = ['-Wl,-z,nodelete', '-nostartfiles',  '-Wl,-O1',
  '-Wl,--version-script=' + join_paths(meson.current_source_dir(), 'interpose', 'exports.map')]
# Two segments instead of four: every process that starts pays to map each one.
if cc.links('int main(void) { return 0; }', args: ['-Wl,--fatal-warnings,-z,noseparate-code'])
  shim_link_args += '-Wl,-z,noseparate-code'
endif

shim_core = static_library('pinshim-core', core_sources,
  c_args: shim_args, include_directories: src_inc, pic: true)
libpinshim = shared_library('pinshim', interpose_sources,
  c_args: shim_args, include_directories: src_inc, link_with: shim_core,
  link_args: shim_link_args, dependencies: [threads, dl], install: true)

# A wrapper that works only when the compiler makes a tail call of it fails at one of these levels.
shim_variants = []
if get_option('tests')
  foreach level : ['O0', 'O2']
    shim_variants += [[level, shared_library('pinshim-' + level, interpose_sources,
      c_args: shim_args + ['-' + level, '-g0', '-U_FORTIFY_SOURCE'], include_directories: src_inc,
      link_with: shim_core, link_args: shim_link_args, dependencies: [threads, dl])]]
  endforeach
endif

subdir('alloc')
subdir('board')
subdir('tools')
