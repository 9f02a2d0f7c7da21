repo:
  namespace: ga_rs
