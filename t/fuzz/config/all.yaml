include: [public.*, '"a""b".c']
exclude: tmp_?
schemas: {cog: gz}
on-error: stop
tables:
  '"x.y"."z"': &shared {key: [id], insert-only: true, compare: {update: all, delete: {except: [a]}}}
  cog.accounts:
    <<: *shared
    target: gz.balances
    rename: {num: amount}
    exclude-columns: [card]
    conflicts:
      update-exists: [{use: delta, columns: [num]}, {use: max, by: seen, columns: seen}, error]
