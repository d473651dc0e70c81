# These look at the product as it ships, which a sanitized or cross build is not.
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  release_env = ['PINSHIM_BUILD=' + meson.build_root(), 'PYTHONDONTWRITEBYTECODE=1']
  foreach name : ['launcher', 'paths', 'setup', 'install', 'manual', 'layout']
    test('release-' + name, python, args: files('test_@0@.py'.format(name)),
      env: release_env, suite: 'release', timeout: 180)
  endforeach
endif
