# One experiment. Only `name` and `graph` are required. Paths are relative to this file.
# Next: abnet check, abnet plan, abnet assign and abnet analyze, each followed by this file's name.
name: my-experiment
# owner: growth-team                # whom to ask; `abnet status` shows both
# description: Invite friends to a group from the chat screen

# Keys that specs share, such as the warehouse and metrics. This file's own keys win.
# include: [metrics.yaml]

# Where abnet reads tables and keeps its own. By default, abnet.duckdb beside this file.
# warehouse: ${WAREHOUSE_URL}       # such as postgresql://user:password@host/database
# schema: abnet                     # a schema of its own for abnet's tables

graph:
  file: edges.csv                   # every source takes one of table, query and file
  source: src
  target: dst
  # weight: messages                # the strength of each tie
  # directed: true                  # src follows dst
  # time: created_at                # leaves out edges made after the experiment starts

# Who is eligible. By default, everyone in the graph.
# users:
#   file: users.csv
#   id: user_id
#   covariates: [age, country]      # balanced between the arms, and adjusted for
#   baseline: messages_before       # the main metric before the experiment

design:
  arms: {control: 0.5, treatment: 0.5}    # the first is the control
  traffic: 1                        # the share of clusters enrolled
  # ramp: [{starts: 2027-02-08, traffic: 0.5}]    # needs a lower traffic above
  # layer: feed                     # experiments in one layer share no cluster
  # pinned: {1001: treatment}       # named users, left out of the estimate

# What `abnet plan` should find the power for. By default it finds the smallest detectable effect.
# plan: {lift: 0.02}

# With dates, you may analyze every day: the intervals allow for it.
# starts: 2027-02-01                # UTC unless a zone is given
# ends: 2027-02-15

outcomes:
  file: outcomes.csv                # one row per user
  id: user_id
  # time: event_at                  # or one row per event

metrics:
  - name: messages                  # the mean of the column `messages`
    # before: messages_before       # its pre-period level narrows the interval
    # missing: zero                 # what an absent row or a NULL means: zero or drop
  # - {name: reply_rate, numerator: replies, denominator: messages}
  # - {name: invited, where: "type = 'invite'", aggregate: any}
  # - crashes                       # as an included file defines it
