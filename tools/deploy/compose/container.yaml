# Puts Cubby in the place of LangBot's `langbot_box`. Copy this beside LangBot's Compose file as
# docker-compose.override.yaml, and profiles/seccomp.json as cubby-seccomp.json.
# It needs Compose 2.24.4 or later.
services:
  langbot_box:
    image: localhost/cubby
    pull_policy: never
    profiles: !reset []
    command: ["serve"]
    init: true
    stop_grace_period: 40s
    environment:
      - CUBBY_TOKEN_LANGBOT=${LANGBOT_BOX_CONTROL_TOKEN:?set it in .env, to the output of openssl rand -hex 24}
      - CUBBY_MOUNT_ROOT=${LANGBOT_BOX_ROOT:-${PWD}/data/box}
    volumes: !override
      - ${LANGBOT_BOX_ROOT:-${PWD}/data/box}:${LANGBOT_BOX_ROOT:-${PWD}/data/box}
      - ./cubby-state:/var/lib/cubby
    read_only: true
    tmpfs: [/tmp]
    # LangBot writes attachments that only root can read. Boxes have none of these capabilities.
    cap_drop: [ALL]
    cap_add:
      - CHOWN
      - DAC_OVERRIDE
      - FOWNER
      - KILL
      - SETGID
      - SETUID
      - SYS_PTRACE # To read the boxes' memory use. The seccomp profile refuses ptrace itself.
    security_opt:
      - no-new-privileges:true
      - seccomp=./cubby-seccomp.json
      - apparmor=cubby-container # Remove this line on a host without AppArmor.
      - systempaths=unconfined # The kernel mounts a box's /proc only if this one is uncovered.

  langbot:
    environment:
      - BOX__ENABLED=true
      - BOX__RUNTIME__ENDPOINT=ws://langbot_box:5410
      - LANGBOT_BOX_CONTROL_TOKEN=${LANGBOT_BOX_CONTROL_TOKEN}
    volumes:
      # LangBot writes attachments under this path, and the service reads them under the same.
      - ${LANGBOT_BOX_ROOT:-${PWD}/data/box}:${LANGBOT_BOX_ROOT:-${PWD}/data/box}
