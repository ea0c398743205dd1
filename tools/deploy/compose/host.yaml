# Points LangBot's containers at a `cubby serve` on the host. Copy this beside LangBot's Compose
# file as docker-compose.override.yaml. It needs Compose 2.24.4 or later.
services:
  langbot_box:
    profiles: !override [replaced-by-cubby]

  langbot:
    extra_hosts:
      - host.docker.internal:host-gateway
    environment:
      - BOX__ENABLED=true
      - BOX__RUNTIME__ENDPOINT=ws://host.docker.internal:5410
      - LANGBOT_BOX_CONTROL_TOKEN=${LANGBOT_BOX_CONTROL_TOKEN:?set it in .env, to Cubby's CUBBY_TOKEN_LANGBOT}
    volumes:
      # LangBot writes attachments under this path, and the service reads them under the same.
      - ${LANGBOT_BOX_ROOT:-${PWD}/data/box}:${LANGBOT_BOX_ROOT:-${PWD}/data/box}
