"""Find what a person should look at: doubtful labels, copies, and why two leaves match."""
