CREATE TABLE public.cadastre_history_clusters (
    name text NOT NULL,
    uid text NOT NULL,
    term bigint NOT NULL,
    horizon bigint NOT NULL,
    reach text NOT NULL
);
CREATE TABLE public.cadastre_history_feeds (
    cluster text NOT NULL,
    feed bigint NOT NULL,
    since bigint NOT NULL,
    until bigint NOT NULL
);
CREATE TABLE public.cadastre_history_format (
    version bigint NOT NULL
);
CREATE TABLE public.cadastre_history_gaps (
    cluster text NOT NULL,
    feed bigint NOT NULL,
    since bigint NOT NULL,
    until bigint NOT NULL
);
CREATE TABLE public.cadastre_history_tenures (
    shelf bigint NOT NULL,
    block bytea NOT NULL,
    earliest bigint NOT NULL,
    id bigint NOT NULL,
    since bigint NOT NULL,
    leaving bigint NOT NULL,
    until bigint NOT NULL,
    latest bigint NOT NULL,
    used_as bigint NOT NULL,
    network text NOT NULL,
    cluster text NOT NULL,
    kind text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    uid text NOT NULL,
    node text NOT NULL,
    workload text NOT NULL,
    manager text NOT NULL,
    purpose text NOT NULL
);
INSERT INTO public.cadastre_history_clusters VALUES ('prod', 'uid', 3551675066792947160, 0, '10.0.0.0/8 ::/0');
INSERT INTO public.cadastre_history_feeds VALUES ('prod', 1, 1, 720000000);
INSERT INTO public.cadastre_history_feeds VALUES ('prod', 2, 1, 720000000);
INSERT INTO public.cadastre_history_feeds VALUES ('prod', 3, 1, 720000000);
INSERT INTO public.cadastre_history_format VALUES (1);
INSERT INTO public.cadastre_history_gaps VALUES ('prod', 1, 540000000, 543600000);
INSERT INTO public.cadastre_history_tenures VALUES (2, '\x000a000001', 36000000, 1244055628, 36001000, 39600000, 43200000, 46800000, 1, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-1', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (1, '\x000a0000ff', 72000000, 3632453236, 72001000, 97200000, 100800000, 104400000, 2, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-2', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (0, '\x000a000100', 108000000, 1008049503, 108001000, 9223372036854775807, 9223372036854775807, 9223372036854775807, 3, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-3', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (2, '\x010a00000018', 144000000, 1350481636, 144001000, 147600000, 151200000, 154800000, 4, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-4', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (1, '\x010a00000008', 180000000, 776515422, 180001000, 205200000, 208800000, 212400000, 5, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-5', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (0, '\x02fd000000000000000000000000000001', 216000000, 2331553019, 216001000, 9223372036854775807, 9223372036854775807, 9223372036854775807, 6, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-6', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (2, '\x03fd00000000000000000000000000000040', 252000000, 1405627411, 252001000, 255600000, 259200000, 262800000, 7, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-7', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (1, '\x030000000000000000000000000000000000', 288000000, 2236413704, 288001000, 313200000, 316800000, 320400000, 8, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-8', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (0, '\x000a000000', 324000000, 1965946087, 324001000, 9223372036854775807, 9223372036854775807, 9223372036854775807, 9, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-9', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (2, '\x000a000001', 360000000, 3081060235, 360001000, 363600000, 367200000, 370800000, 10, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-10', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
INSERT INTO public.cadastre_history_tenures VALUES (1, '\x000a0000ff', 396000000, 689968419, 396001000, 421200000, 424800000, 428400000, 11, 'net', 'prod', 'Pod', 'web', 'Tromsø', 'uid-11', 'n1', 'Deployment/cart', 'prod/node-ipam', 'podCIDR');
ALTER TABLE ONLY public.cadastre_history_clusters
    ADD CONSTRAINT cadastre_history_clusters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.cadastre_history_clusters
    ADD CONSTRAINT cadastre_history_clusters_uid_key UNIQUE (uid);
ALTER TABLE ONLY public.cadastre_history_feeds
    ADD CONSTRAINT cadastre_history_feeds_pkey PRIMARY KEY (cluster, feed);
ALTER TABLE ONLY public.cadastre_history_format
    ADD CONSTRAINT cadastre_history_format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.cadastre_history_gaps
    ADD CONSTRAINT cadastre_history_gaps_pkey PRIMARY KEY (until, cluster, feed, since);
ALTER TABLE ONLY public.cadastre_history_tenures
    ADD CONSTRAINT cadastre_history_tenures_pkey PRIMARY KEY (shelf, block, earliest, id);
CREATE INDEX cadastre_history_by_end ON public.cadastre_history_tenures USING btree (cluster, latest) WHERE (shelf <> 0);
CREATE INDEX cadastre_history_by_name ON public.cadastre_history_tenures USING btree (name) WHERE (shelf <> 0);
CREATE INDEX cadastre_history_by_workload ON public.cadastre_history_tenures USING btree (lower(workload)) WHERE (shelf <> 0);
