"""Programs that need a process of their own. Each prints "agree" if all its checks hold."""
