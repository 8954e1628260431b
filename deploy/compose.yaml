# A cluster on one host. Only the API is published, and only on loopback: put your TLS proxy before it.
# docs/operations.md says how to make deploy/.env and the first key.
name: leafindex

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in deploy/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in deploy/.env}

x-leafindex: &leafindex
  image: leafindex:0.1.0
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  shm_size: 2g
  networks: [inside]
  environment:
    <<: *s3-credentials
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    LEAFINDEX_INDEX: s3://leaves/index
    LEAFINDEX_REDIS: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379
    LEAFINDEX_SHARD_NODES: "1" # so that the API waits for the worker
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in deploy/.env}

services:
  s3:
    image: chrislusf/seaweedfs:4.18 # earlier releases let several racing creators win
    command: server -dir=/data -s3 -master.telemetry=false -volume.max=0 -master.volumeSizeLimitMB=1024
    environment: *s3-credentials
    volumes: [store:/data]
    networks: [inside]
    restart: unless-stopped

  redis:
    image: redis:8
    command:
      - sh
      - -c
      - exec redis-server /etc/redis.conf --bind 0.0.0.0 --requirepass "$$REDIS_PASSWORD"
    user: redis
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?set it in deploy/.env}
    volumes: [../cluster/redis.conf:/etc/redis.conf:ro]
    networks: [inside]
    restart: unless-stopped

  ray-head:
    <<: *leafindex
    command: ray start --head --port=6379 --num-cpus=0 --block

  ray-worker:
    <<: *leafindex
    command: ["ray", "start", "--address=ray-head:6379", '--resources={"leafindex_shards": 1}', "--block"]
    depends_on: [ray-head]

  api:
    <<: *leafindex
    # A Ray driver needs a node of its own, even one that runs no work.
    command:
      - sh
      - -c
      - >-
        ray start --address=ray-head:6379 --num-cpus=0 &&
        exec leafindex serve --host 0.0.0.0 --keys /keys/keys.json --ray auto --shards 2
    # The whole folder: revoking replaces the file, and a mount of the file would keep the old one.
    volumes: [keys:/keys:ro]
    networks: [inside, edge]
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [s3, redis, ray-worker]

  # docker compose run --rm keys add-key NAME
  keys:
    image: leafindex:0.1.0
    build: { context: .., dockerfile: deploy/Dockerfile }
    profiles: [tools]
    entrypoint: [leafindex]
    environment: { LEAFINDEX_KEYS: /keys/keys.json }
    volumes: [keys:/keys]
    network_mode: none

networks:
  inside: { internal: true }
  edge: {}

volumes:
  store: {}
  keys: {}
