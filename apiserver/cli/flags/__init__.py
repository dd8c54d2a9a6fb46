"""The flags of `apiserver serve`, by topic. Each module adds its own, and turns them into fields of a Config."""
