"""From a cluster and its hosts' facts to the scripts that each host runs."""
