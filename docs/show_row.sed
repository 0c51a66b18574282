# The type of a formula's `row` is internal, but its members are public, so the reference takes it out of `detail`.
/groups_of{};/,$s/.*namespace detail.*//
