PRAGMA application_id = 1145329492;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "inputs" (
   "path" TEXT PRIMARY KEY,
   "stamp" TEXT,
   "rules" TEXT,
   "binaries" INTEGER,
   "problems" TEXT
);
INSERT INTO "inputs" VALUES('/srv/job/logs/a.log','38:1798198434974110668','3a67b3cd14bcabdd',0,'[]');
CREATE TABLE "logs" (
   "id" INTEGER PRIMARY KEY,
   "input" TEXT REFERENCES "inputs"("path"),
   "member" TEXT,
   "cause" TEXT,
   "confidence" TEXT,
   "signature" TEXT,
   "summary" TEXT,
   "rank" INTEGER,
   "host" TEXT,
   "modified" TEXT,
   "evidence" TEXT,
   "advice" TEXT,
   "details" TEXT,
   "consequences" TEXT,
   "harmless" TEXT
);
INSERT INTO "logs" VALUES(1,'/srv/job/logs/a.log','','no-interface','high','gloo.no-transport','gloo has no transport to make a network device with.',NULL,NULL,'2026-12-25T11:33:54+00:00','[{"line": 1, "text": "RuntimeError: unsupported gloo device"}]','["A wrong, lower-case or empty GLOO_DEVICE_TRANSPORT gives this error: `unset GLOO_DEVICE_TRANSPORT`", "A job of one rank needs no network. Skip init_process_group and DDP for it, or run it as `ddp-watch -- COMMAND`, which gives it a group without sockets, with no change to the script."]','{"exception": "RuntimeError: unsupported gloo device"}','[]','[]');
CREATE INDEX "idx_logs_input"
    ON "logs" ("input");
CREATE INDEX "idx_logs_cause"
    ON "logs" ("cause");
CREATE INDEX "idx_logs_host"
    ON "logs" ("host");
COMMIT;
