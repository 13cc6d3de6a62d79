AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: skep, which knows which developer machines have a package, or ever had it.

Parameters:
  Architecture:
    Description: The functions' CPU architecture. Pass the same value to `sam build` and `sam deploy`.
    Type: String
    AllowedValues: [arm64, x86_64]
    Default: arm64
  AlertEmail:
    Description: An email address to subscribe to alerts about exposed machines. Optional.
    Type: String
    Default: ""
  AlarmEmail:
    Description: An email address to subscribe to the alarms. Optional.
    Type: String
    Default: ""
  FollowOsv:
    Description: Follow OSV's feed of malicious packages, as the watched list osv.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
  OsvUrl:
    Description: The URL of OSV's export or of a mirror. It is stored in Secrets Manager, because it may contain a credential.
    Type: String
    NoEcho: true
    Default: https://storage.googleapis.com/osv-vulnerabilities
  FleetKey:
    Description: A shared key that can send any machine's records to /v1/ingest. An empty value disables it.
    Type: String
    NoEcho: true
    Default: ""
  StampLastSeen:
    Description: Write last_seen on every open span at every run. It costs a write for each location and run.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  TableRecovery:
    Description: Point-in-time recovery for the tables. It triples their storage cost, and `skep rebuild` does not need it.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  SummaryWaitSeconds:
    Description: How many seconds to wait for a run's summary before its records are shown without one.
    Type: Number
    MinValue: 0
    MaxValue: 900
    Default: 300
  LargeFleet:
    Description: Raise each queue's maximum concurrency from 32 to 256. The account's concurrency limit must be at least 600.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  LogRetentionDays:
    Type: Number
    AllowedValues: [1, 7, 14, 30, 90, 365]
    Default: 30
  EmulatorUrl:
    Description: Only for `sam local invoke`, which passes only the variables that the template declares.
    Type: String
    Default: ""

Conditions:
  HasEmulator: !Not [!Equals [!Ref EmulatorUrl, ""]]
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasFleetKey: !Not [!Equals [!Ref FleetKey, ""]]
  IsLargeFleet: !Equals [!Ref LargeFleet, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Environment:
      Variables:
        AWS_ENDPOINT_URL: !If [HasEmulator, !Ref EmulatorUrl, !Ref AWS::NoValue]
        SKEP_DATA_BUCKET: !Ref DataBucket
        SKEP_TABLE_PREFIX: !Sub ${AWS::StackName}-

Resources:
  # ---- Buckets -----------------------------------------------------------------------------------------------------

  # Uploads stay here until they have landed. They never expire, because a remaining upload has not been fully read.
  UploadsBucket:
    Type: AWS::S3::Bucket
    DependsOn: LandQueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      # The queue's policy has to name the bucket before it exists.
      BucketName: !Sub ["skep-uploads-${Id}", {Id: !Select [2, !Split ["/", !Ref AWS::StackId]]}]
      VersioningConfiguration: {Status: Enabled}
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      NotificationConfiguration:
        QueueConfigurations: [{Event: "s3:ObjectCreated:*", Queue: !GetAtt LandQueue.Arn}]
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 7}}]

  UploadsBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref UploadsBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt UploadsBucket.Arn, !Sub "${UploadsBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # Raw, quarantine, decisions and ledgers. The bucket is versioned, so even an overwrite loses no record.
  DataBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub ["skep-data-${Id}", {Id: !Select [2, !Split ["/", !Ref AWS::StackId]]}]
      VersioningConfiguration: {Status: Enabled}
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, Prefix: ledgers/, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          # This storage class still has instant retrieval. It bills a smaller chunk as if it had this size.
          - Status: Enabled
            Prefix: raw/
            ObjectSizeGreaterThan: "131072"
            Transitions: [{StorageClass: GLACIER_IR, TransitionInDays: 14}]
          - {Status: Enabled, Prefix: state/, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Status: Enabled, Prefix: feeds/, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Status: Enabled, Prefix: outbox/, NoncurrentVersionExpiration: {NoncurrentDays: 1}, ExpiredObjectDeleteMarker: true}
          - {Status: Enabled, Prefix: receipts/, ExpirationInDays: 7, NoncurrentVersionExpiration: {NoncurrentDays: 1}}

  DataBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref DataBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DataBucket.Arn, !Sub "${DataBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # ---- Tables ------------------------------------------------------------------------------------------------------

  # Storage dominates the tables' cost. This table class is as fast, with higher request and lower storage prices.
  # DynamoDB limits the concurrent creation of tables with indexes, so each such table depends on the previous one.
  EndpointsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_endpoints
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
        - {AttributeName: fleet, AttributeType: S}
        - {AttributeName: last_whole_at, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by_last_whole_run
          KeySchema: [{AttributeName: fleet, KeyType: HASH}, {AttributeName: last_whole_at, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  RunsTable:
    Type: AWS::DynamoDB::Table
    DependsOn: EndpointsTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_runs
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
        - {AttributeName: day, AttributeType: S}
        - {AttributeName: time, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by_time
          KeySchema: [{AttributeName: day, KeyType: HASH}, {AttributeName: time, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  CurrentTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_current
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]

  HistoryTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_history
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]

  PackagesTable:
    Type: AWS::DynamoDB::Table
    DependsOn: RunsTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_packages
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
        - {AttributeName: normalized_name, AttributeType: S}
        - {AttributeName: scope, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by_name
          KeySchema: [{AttributeName: normalized_name, KeyType: HASH}, {AttributeName: endpoint_id, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: by_scope
          KeySchema: [{AttributeName: scope, KeyType: HASH}, {AttributeName: endpoint_id, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  NamesTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-inventory_names
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: name_shard, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
      KeySchema: [{AttributeName: name_shard, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]

  FindingsTable:
    Type: AWS::DynamoDB::Table
    DependsOn: PackagesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub ${AWS::StackName}-exposure_findings
      BillingMode: PAY_PER_REQUEST
      TableClass: STANDARD_INFREQUENT_ACCESS
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: !Ref TableRecovery}
      AttributeDefinitions:
        - {AttributeName: endpoint_id, AttributeType: S}
        - {AttributeName: sort_key, AttributeType: S}
        - {AttributeName: catalog_id, AttributeType: S}
      KeySchema: [{AttributeName: endpoint_id, KeyType: HASH}, {AttributeName: sort_key, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: by_catalog_id
          KeySchema: [{AttributeName: catalog_id, KeyType: HASH}, {AttributeName: endpoint_id, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}

  # ---- Secrets -----------------------------------------------------------------------------------------------------

  # Every device's credential is derived from this secret, so changing GenerateSecretString would invalidate them all.
  DeviceSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      GenerateSecretString:
        SecretStringTemplate: '{"format": 1}'
        GenerateStringKey: current
        PasswordLength: 64
        ExcludePunctuation: true

  # The alert webhooks. `skep alerts add` writes this secret, so changing SecretString would remove them all.
  WebhooksSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      SecretString: '{"format": 3, "webhooks": []}'

  # `skep watch add` writes this secret, so changing SecretString would remove the URL of every feed.
  FeedUrlsSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      SecretString: '{"format": 4, "feeds": []}'

  OsvUrlSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      SecretString: !Ref OsvUrl

  FleetKeySecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasFleetKey
    Properties:
      SecretString: !Ref FleetKey

  # ---- Queues ------------------------------------------------------------------------------------------------------

  # The visibility timeout is six times the function's timeout. A failed message is redelivered much sooner.
  LandQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 604800
      VisibilityTimeout: 5400
      RedrivePolicy: {deadLetterTargetArn: !GetAtt LandDeadLetters.Arn, maxReceiveCount: 8}

  LandDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  LandQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref LandQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt LandQueue.Arn
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
              ArnEquals:
                aws:SourceArn: !Sub
                  - arn:${AWS::Partition}:s3:::skep-uploads-${Id}
                  - Id: !Select [2, !Split ["/", !Ref AWS::StackId]]

  # Waiting for a lease counts as a receive, so this queue has a high maxReceiveCount.
  PromoteQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 604800
      VisibilityTimeout: 5400
      RedrivePolicy: {deadLetterTargetArn: !GetAtt PromoteDeadLetters.Arn, maxReceiveCount: 24}

  PromoteDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # ---- Functions ---------------------------------------------------------------------------------------------------

  Receive:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: skep-receive}}
    Properties:
      CodeUri: ../functions/receive
      Role: !GetAtt ReceiveRole.Arn
      MemorySize: 512
      Timeout: 30
      LoggingConfig: {LogGroup: !Ref ReceiveLogs}
      # The scanner cannot sign requests with SigV4, so the function authenticates each request itself.
      FunctionUrlConfig: {AuthType: NONE}
      Environment:
        Variables:
          SKEP_UPLOADS_BUCKET: !Ref UploadsBucket
          SKEP_DEVICE_SECRET_ARN: !GetAtt DeviceSecret.Id
          SKEP_FLEET_KEY_ARN: !If [HasFleetKey, !GetAtt FleetKeySecret.Id, ""]

  # Each role may list the buckets that it reads, because S3 would otherwise return 403 for a missing key.
  ReceiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: receive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReceiveLogs.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${UploadsBucket.Arn}/devices/*/http/*
                  - !Sub ${UploadsBucket.Arn}/fleet/http/*
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/decisions/*
                  - !Sub ${DataBucket.Arn}/state/decisions.*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !GetAtt DeviceSecret.Id
                  - !If [HasFleetKey, !GetAtt FleetKeySecret.Id, !Ref AWS::NoValue]

  ReceiveLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ReceiveFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref ReceiveLogs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations: [{MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: Failures, MetricValue: "1"}]

  Land:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: skep-land}}
    Properties:
      CodeUri: ../functions/land
      Role: !GetAtt LandRole.Arn
      MemorySize: 512
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref LandLogs}
      Environment:
        Variables:
          SKEP_UPLOADS_BUCKET: !Ref UploadsBucket
          SKEP_LAND_QUEUE: !Ref LandQueue
          SKEP_PROMOTE_QUEUE: !Ref PromoteQueue
          SKEP_SUMMARY_WAIT_SECONDS: !Ref SummaryWaitSeconds
      Events:
        Uploads:
          Type: SQS
          Properties:
            Queue: !GetAtt LandQueue.Arn
            # One message at a time, so that a huge message or a poison message blocks no other.
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [IsLargeFleet, 256, 32]}

  LandRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: land
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LandLogs.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !GetAtt LandQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt PromoteQueue.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion, s3:DeleteObjectVersion]
                Resource: !Sub ${UploadsBucket.Arn}/*
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketVersions]
                Resource: !GetAtt UploadsBucket.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/raw/*
                  - !Sub ${DataBucket.Arn}/quarantine/*
                  - !Sub ${DataBucket.Arn}/receipts/*
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${DataBucket.Arn}/state/failing/*

  LandLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  LandFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref LandLogs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations: [{MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: Failures, MetricValue: "1"}]

  QuarantinedLines:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref LandLogs
      FilterPattern: "{ $.quarantined > 0 }"
      MetricTransformations:
        - {MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: QuarantinedLines, MetricValue: $.quarantined}

  Promote:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: skep-promote}}
    Properties:
      CodeUri: ../functions/promote
      Role: !GetAtt PromoteRole.Arn
      MemorySize: 1536
      Timeout: 900
      LoggingConfig: {LogGroup: !Ref PromoteLogs}
      Environment:
        Variables:
          SKEP_PROMOTE_QUEUE: !Ref PromoteQueue
          SKEP_ALERT_TOPIC: !Ref AlertTopic
          SKEP_WEBHOOKS_SECRET: !GetAtt WebhooksSecret.Id
          SKEP_STAMP_LAST_SEEN: !Ref StampLastSeen
          SKEP_SUMMARY_WAIT_SECONDS: !Ref SummaryWaitSeconds
      Events:
        Signals:
          Type: SQS
          Properties:
            Queue: !GetAtt PromoteQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [IsLargeFleet, 256, 32]}

  PromoteRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: promote
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PromoteLogs.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !GetAtt PromoteQueue.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/raw/*
                  - !Sub ${DataBucket.Arn}/ledgers/*
                  - !Sub ${DataBucket.Arn}/decisions/*
                  - !Sub ${DataBucket.Arn}/feeds/*
                  - !Sub ${DataBucket.Arn}/state/alerts/*
                  - !Sub ${DataBucket.Arn}/state/decisions.*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${DataBucket.Arn}/outbox/*
                  - !Sub ${DataBucket.Arn}/state/failing/*
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlertTopic
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt WebhooksSecret.Id
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/alerts/*
                  - !Sub ${DataBucket.Arn}/ledgers/*
                  - !Sub ${DataBucket.Arn}/raw/*/judged.mark
                  - !Sub ${DataBucket.Arn}/state/alerts/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: [dynamodb:Query, dynamodb:UpdateItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt EndpointsTable.Arn
              - Effect: Allow
                Action: [dynamodb:Query, dynamodb:BatchWriteItem]
                Resource:
                  - !GetAtt RunsTable.Arn
                  - !GetAtt CurrentTable.Arn
                  - !GetAtt HistoryTable.Arn
                  - !GetAtt PackagesTable.Arn
                  - !GetAtt FindingsTable.Arn
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt NamesTable.Arn

  PromoteLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  PromoteFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref PromoteLogs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations: [{MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: Failures, MetricValue: "1"}]

  Upkeep:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: skep-upkeep}}
    Properties:
      CodeUri: ../functions/upkeep
      Role: !GetAtt UpkeepRole.Arn
      MemorySize: !If [IsLargeFleet, 3008, 512]
      Timeout: 290
      LoggingConfig: {LogGroup: !Ref UpkeepLogs}
      Environment:
        Variables:
          SKEP_UPLOADS_BUCKET: !Ref UploadsBucket
          SKEP_LAND_QUEUE: !Ref LandQueue
          SKEP_LAND_DEAD_LETTERS: !Ref LandDeadLetters
          SKEP_PROMOTE_QUEUE: !Ref PromoteQueue
          SKEP_PROMOTE_DEAD_LETTERS: !Ref PromoteDeadLetters
          SKEP_ALERT_TOPIC: !Ref AlertTopic
          SKEP_WEBHOOKS_SECRET: !GetAtt WebhooksSecret.Id
      Events:
        Rounds: {Type: Schedule, Properties: {Schedule: rate(5 minutes)}}

  # Upkeep cannot write tables, raw or decisions. It sends promote requests for any such change.
  UpkeepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: upkeep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt UpkeepLogs.Arn
              - Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource:
                  - !GetAtt LandQueue.Arn
                  - !GetAtt LandDeadLetters.Arn
                  - !GetAtt PromoteQueue.Arn
                  - !GetAtt PromoteDeadLetters.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt PromoteQueue.Arn
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlertTopic
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt WebhooksSecret.Id
              - Effect: Allow
                Action: s3:ListBucket
                Resource: [!GetAtt DataBucket.Arn, !GetAtt UploadsBucket.Arn]
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${DataBucket.Arn}/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/state/*
                  - !Sub ${DataBucket.Arn}/outbox/*
                  - !Sub ${DataBucket.Arn}/alerts/*
                  - !Sub ${DataBucket.Arn}/decisions/announced/*
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ${DataBucket.Arn}/outbox/*
                  - !Sub ${DataBucket.Arn}/state/failing/*
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt EndpointsTable.Arn
                  - !GetAtt PackagesTable.Arn
                  - !GetAtt FindingsTable.Arn
                  - !GetAtt NamesTable.Arn
                  - !Sub ${EndpointsTable.Arn}/index/*
                  - !Sub ${PackagesTable.Arn}/index/*
                  - !Sub ${FindingsTable.Arn}/index/*
              - Effect: Allow
                Action: dynamodb:Scan
                Resource: !GetAtt EndpointsTable.Arn

  UpkeepLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  UpkeepFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref UpkeepLogs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations: [{MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: Failures, MetricValue: "1"}]

  # Within five minutes of appearing in a feed, an advisory must be matched against history and its alerts sent.
  Feed:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: skep-feed}}
    Properties:
      CodeUri: ../functions/feed
      Role: !GetAtt FeedRole.Arn
      MemorySize: !If [IsLargeFleet, 3008, 1536]
      EphemeralStorage: {Size: 4608}
      Timeout: 600
      LoggingConfig: {LogGroup: !Ref FeedLogs}
      Environment:
        Variables:
          SKEP_FOLLOW_OSV: !Ref FollowOsv
          SKEP_OSV_URL_SECRET: !GetAtt OsvUrlSecret.Id
          SKEP_FEED_URLS_SECRET: !GetAtt FeedUrlsSecret.Id
          SKEP_ALERT_TOPIC: !Ref AlertTopic
          SKEP_WEBHOOKS_SECRET: !GetAtt WebhooksSecret.Id
      Events:
        Rounds: {Type: Schedule, Properties: {Schedule: rate(2 minutes)}}

  # The feed function parses untrusted input, so it cannot read raw or the device secret, or write tables or decisions.
  FeedRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: feed
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt FeedLogs.Arn
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlertTopic
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!GetAtt WebhooksSecret.Id, !GetAtt FeedUrlsSecret.Id, !GetAtt OsvUrlSecret.Id]
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/decisions/*
                  - !Sub ${DataBucket.Arn}/ledgers/*
                  - !Sub ${DataBucket.Arn}/state/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${DataBucket.Arn}/feeds/*
                  - !Sub ${DataBucket.Arn}/outbox/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/alerts/*
                  - !Sub ${DataBucket.Arn}/state/alerts/*
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt EndpointsTable.Arn
                  - !GetAtt PackagesTable.Arn
                  - !GetAtt FindingsTable.Arn
                  - !GetAtt NamesTable.Arn
                  - !Sub ${EndpointsTable.Arn}/index/*
                  - !Sub ${PackagesTable.Arn}/index/*
                  - !Sub ${FindingsTable.Arn}/index/*
              - Effect: Allow
                Action: dynamodb:Scan
                Resource: !GetAtt EndpointsTable.Arn

  FeedLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  FeedFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref FeedLogs
      FilterPattern: '{ $.level = "ERROR" }'
      MetricTransformations: [{MetricNamespace: !Sub "skep/${AWS::StackName}", MetricName: Failures, MetricValue: "1"}]

  # ---- Alarms ------------------------------------------------------------------------------------------------------

  # This topic is for newly exposed machines. The alarms are about skep itself.
  AlertTopic:
    Type: AWS::SNS::Topic
    Properties: {KmsMasterKeyId: alias/aws/sns}

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlertEmail
    Properties: {TopicArn: !Ref AlertTopic, Protocol: email, Endpoint: !Ref AlertEmail}

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  LandDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Uploads could not be landed. Their records are not in any query result yet.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt LandDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  PromoteDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Runs could not be evaluated. Their records are in raw, but not in the tables yet.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt PromoteDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  LandQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An upload has waited over 30 minutes to land.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt LandQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  PromoteQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run has waited over 30 minutes to be evaluated.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt PromoteQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  QuarantineAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lines were quarantined.
      Namespace: !Sub skep/${AWS::StackName}
      MetricName: QuarantinedLines
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # Lambda counts a failed message or a 503 as a successful invocation, so these failures are counted from the logs.
  FailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A function could not read or write the store. Its log has the error.
      Namespace: !Sub skep/${AWS::StackName}
      MetricName: Failures
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReceiveErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The receive function crashed, or ran out of time or memory.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Receive}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ReceiveThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The receive function was throttled by the account's concurrency limit, so uploads were rejected.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Receive}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  LandErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The land function crashed, or ran out of time or memory.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Land}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  PromoteErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The promote function crashed, or ran out of time or memory.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Promote}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # A missing invocation counts as a failure.
  UpkeepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Upkeep has failed, or has not run, three times in a row. No query reports clear until it succeeds.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Upkeep}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  FeedErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A feed has had no successful update for two hours, or the feed function keeps failing or does not run.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Feed}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  # ---- Policies to attach to people and machines -------------------------------------------------------------------

  AnalystPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read everything in skep but its secrets.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          # "Explore items" in the AWS console lists the tables, and starts with a scan.
          - Effect: Allow
            Action: dynamodb:ListTables
            Resource: "*"
          - Effect: Allow
            Action: [dynamodb:Query, dynamodb:Scan, dynamodb:GetItem, dynamodb:PartiQLSelect, dynamodb:DescribeTable]
            Resource:
              - !GetAtt EndpointsTable.Arn
              - !GetAtt RunsTable.Arn
              - !GetAtt CurrentTable.Arn
              - !GetAtt HistoryTable.Arn
              - !GetAtt PackagesTable.Arn
              - !GetAtt FindingsTable.Arn
              - !GetAtt NamesTable.Arn
              - !Sub ${EndpointsTable.Arn}/index/*
              - !Sub ${RunsTable.Arn}/index/*
              - !Sub ${PackagesTable.Arn}/index/*
              - !Sub ${FindingsTable.Arn}/index/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt DataBucket.Arn
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${DataBucket.Arn}/*
          - Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource:
              - !GetAtt LandQueue.Arn
              - !GetAtt LandDeadLetters.Arn
              - !GetAtt PromoteQueue.Arn
              - !GetAtt PromoteDeadLetters.Arn

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read everything in skep, ingest, record decisions and issue credentials.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: dynamodb:Scan
            Resource: !GetAtt EndpointsTable.Arn
          - Effect: Allow
            Action: [dynamodb:Query, dynamodb:GetItem, dynamodb:PartiQLSelect, dynamodb:DescribeTable]
            Resource:
              - !GetAtt EndpointsTable.Arn
              - !GetAtt RunsTable.Arn
              - !GetAtt CurrentTable.Arn
              - !GetAtt HistoryTable.Arn
              - !GetAtt PackagesTable.Arn
              - !GetAtt FindingsTable.Arn
              - !GetAtt NamesTable.Arn
              - !Sub ${EndpointsTable.Arn}/index/*
              - !Sub ${RunsTable.Arn}/index/*
              - !Sub ${PackagesTable.Arn}/index/*
              - !Sub ${FindingsTable.Arn}/index/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt DataBucket.Arn
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${DataBucket.Arn}/*
          - Effect: Allow
            Action: sqs:GetQueueAttributes
            Resource:
              - !GetAtt LandQueue.Arn
              - !GetAtt LandDeadLetters.Arn
              - !GetAtt PromoteQueue.Arn
              - !GetAtt PromoteDeadLetters.Arn
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${UploadsBucket.Arn}/ingest/*
              - !Sub ${DataBucket.Arn}/decisions/*
              - !Sub ${DataBucket.Arn}/state/*
              - !Sub ${DataBucket.Arn}/outbox/*
              - !Sub ${DataBucket.Arn}/alerts/*
              - !Sub ${DataBucket.Arn}/feeds/*
          # `skep redrive` and `skep rebuild` run a reconciliation, as upkeep does.
          - Effect: Allow
            Action: s3:DeleteObject
            Resource:
              - !Sub ${DataBucket.Arn}/outbox/*
              - !Sub ${DataBucket.Arn}/state/failing/*
              - !Sub ${DataBucket.Arn}/state/found/*
              - !Sub ${DataBucket.Arn}/feeds/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt UploadsBucket.Arn
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt LandQueue.Arn, !GetAtt PromoteQueue.Arn]
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
            Resource: [!GetAtt LandDeadLetters.Arn, !GetAtt PromoteDeadLetters.Arn]
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref AlertTopic
          - Effect: Allow
            Action: [secretsmanager:GetSecretValue, secretsmanager:PutSecretValue]
            Resource: [!GetAtt DeviceSecret.Id, !GetAtt WebhooksSecret.Id, !GetAtt FeedUrlsSecret.Id]
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !GetAtt OsvUrlSecret.Id

  # This is the only policy that can delete raw, so attach it only for the duration of an erasure.
  ErasePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Beside the operator's policy, remove all that skep has of a machine.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucketVersions
            Resource: [!GetAtt DataBucket.Arn, !GetAtt UploadsBucket.Arn]
          - Effect: Allow
            Action: s3:DeleteObjectVersion
            Resource: [!Sub "${DataBucket.Arn}/*", !Sub "${UploadsBucket.Arn}/devices/*"]
          # Objects that are shared with other machines are rewritten without the erased machine.
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${DataBucket.Arn}/quarantine/*
              - !Sub ${DataBucket.Arn}/receipts/*
              - !Sub ${DataBucket.Arn}/raw/_/*
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
            Resource: !GetAtt NamesTable.Arn

  DevicePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Upload the records of the one machine that the principal's skep-device tag names.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:PutObject, s3:AbortMultipartUpload]
            Resource: !Sub ${UploadsBucket.Arn}/devices/${!aws:PrincipalTag/skep-device}/*

  ShipperPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Upload the records of any machine.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:PutObject, s3:AbortMultipartUpload]
            Resource: !Sub ${UploadsBucket.Arn}/fleet/*
          - Effect: Allow
            Action: s3:GetBucketLocation
            Resource: !GetAtt UploadsBucket.Arn
          # Keys under the other prefixes contain device ids.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt UploadsBucket.Arn
            Condition: {StringLike: {s3:prefix: fleet/*}}

Outputs:
  IngestUrl:
    Description: The URL to which scanners send batches. Append /<device id> to it.
    Value: !Sub ${ReceiveUrl.FunctionUrl}v1/ingest
  TablePrefix: {Value: !Sub "${AWS::StackName}-"}
  UploadsBucket: {Value: !Ref UploadsBucket}
  DataBucket: {Value: !Ref DataBucket}
  LandQueue: {Value: !Ref LandQueue}
  LandDeadLetters: {Value: !Ref LandDeadLetters}
  PromoteQueue: {Value: !Ref PromoteQueue}
  PromoteDeadLetters: {Value: !Ref PromoteDeadLetters}
  AlertTopic: {Value: !Ref AlertTopic}
  AlarmTopic: {Value: !Ref AlarmTopic}
  DeviceSecret:
    Description: The secret's ARN, not its value.
    Value: !GetAtt DeviceSecret.Id
  WebhooksSecret:
    Description: The secret's ARN, not its value.
    Value: !GetAtt WebhooksSecret.Id
  FeedUrlsSecret:
    Description: The secret's ARN, not its value.
    Value: !GetAtt FeedUrlsSecret.Id
  OsvUrlSecret:
    Description: The secret's ARN, not its value.
    Value: !GetAtt OsvUrlSecret.Id
  AnalystPolicy: {Value: !Ref AnalystPolicy}
  OperatorPolicy: {Value: !Ref OperatorPolicy}
  ErasePolicy: {Value: !Ref ErasePolicy}
  DevicePolicy: {Value: !Ref DevicePolicy}
  ShipperPolicy: {Value: !Ref ShipperPolicy}
