# Fill in both from `openssl rand -hex 24`. Left as they are, they are too short for Cubby to start.
apiVersion: v1
kind: Secret
metadata:
  name: cubby
stringData:
  CUBBY_TOKEN: unset # The operator's, which the replicas also show each other.
  CUBBY_TOKEN_LANGBOT: unset # LangBot's LANGBOT_BOX_CONTROL_TOKEN.
