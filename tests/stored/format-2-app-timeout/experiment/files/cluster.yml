hosts: node1
apps: {a: {run: sleep 600, timeout: 500ms}}