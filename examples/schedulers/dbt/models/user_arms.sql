-- What each user gets now, with one column per experiment, for syncing to a flag service.
select
    user_id,
    max(case when experiment = 'group-invites' then arm end) as group_invites_arm
from {{ source('abnet', 'abnet_serving') }}
where valid_from <= current_timestamp and (valid_to is null or valid_to > current_timestamp)
group by user_id
