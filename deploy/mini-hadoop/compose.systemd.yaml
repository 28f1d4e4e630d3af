# On top of compose.yaml: the edge node boots systemd, to try the service on. It needs to mount for that.
services:
  edge:
    init: false
    cap_add: [SYS_ADMIN]
    security_opt: ["apparmor:unconfined"]
    tmpfs: [/run, /run/lock]
    environment:
      SYSTEMD: "yes"
