# MLboard, a bucket and a Dask cluster, reachable from this machine alone. See docs/cluster.md.
name: mlgym

x-hardened: &hardened
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-mlgym: &mlgym
  <<: *hardened
  build: {context: ., target: mlgym}

x-extraction: &extraction
  <<: *hardened
  profiles: [extraction]
  build: {context: ., target: extraction}
  # Without a token, the server makes one up and prints it. The secret is needed only with a --callback-host.
  environment:
    MLGYM_EXTRACT_QUEUE: redis://valkey:6379
    MLGYM_EXTRACT_TOKEN: ${MLGYM_EXTRACT_TOKEN:-}
    MLGYM_EXTRACT_SECRET: ${MLGYM_EXTRACT_SECRET:-}
  volumes: ["documents:/documents"]
  networks: [extraction]
  depends_on: [valkey]
  restart: unless-stopped

services:
  board:
    <<: *mlgym
    command: mlboard . --host 0.0.0.0 --port 8765
    working_dir: /runs
    environment:
      MLBOARD_TOKEN: ${MLBOARD_TOKEN:?set it to a secret}
    volumes: ["runs:/runs"]
    ports: ["127.0.0.1:8765:8765"]
    restart: unless-stopped

  minio:
    <<: *hardened
    build: {context: ., target: minio}
    # A folder becomes a bucket.
    command: sh -c "mkdir -p objects/mlgym && exec minio server objects --address 0.0.0.0:9000"
    environment:
      MINIO_ROOT_USER: &user mlgym
      MINIO_ROOT_PASSWORD: &password ${MINIO_PASSWORD:?set it to a secret of at least 8 characters}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    volumes: ["objects:/data"]
    ports: ["127.0.0.1:9000:9000"]
    restart: unless-stopped

  scheduler:
    <<: *mlgym
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    ports: ["127.0.0.1:8786:8786"]
    restart: unless-stopped

  worker:
    <<: *mlgym
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0
    # A config says `storage: s3://mlgym`, and each process finds the server through its own environment.
    environment:
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: *user
      AWS_SECRET_ACCESS_KEY: *password
      AWS_EC2_METADATA_DISABLED: "true"
    depends_on: [minio, scheduler]
    deploy: {replicas: 2}
    restart: unless-stopped

  # These three start with `--profile extraction`. See docs/extraction.md.
  valkey:
    <<: *hardened
    profiles: [extraction]
    build: {context: ., target: valkey}
    # It saves nothing, since the server fills the queue again from the documents.
    command: valkey-server --bind 0.0.0.0 --port 6379 --protected-mode no --save ""
    networks: [extraction]
    restart: unless-stopped

  extraction:
    <<: *extraction
    command: mlgym-extract serve --host 0.0.0.0 --port 8766 --storage /documents --workers 0
    ports: ["127.0.0.1:8766:8766"]

  extraction-worker:
    <<: *extraction
    command: mlgym-extract worker --storage /documents
    deploy: {replicas: 2}

networks:
  extraction:

volumes:
  documents:
  runs:
  objects:
