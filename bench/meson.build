executable(
  'bench-c', 'driver.c',
  include_directories: includes,
  link_with: library,
)
